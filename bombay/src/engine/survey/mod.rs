//! What an operator can see of a running bus. Every look only reads, and within a bound that its file states.

mod deadlines;
mod entry;
mod letters;
mod log;
mod map;
mod nodes;
mod notation;
mod progress;
#[cfg(test)]
mod tests;
mod traffic;
mod tree;

use serde::{Serialize, Serializer};

pub(crate) use self::deadlines::DeadlinesQuery;
pub(crate) use self::letters::{LetterId, LettersQuery};
pub(crate) use self::log::{HistoryQuery, LogQuery};
pub(crate) use self::map::Map;
use super::handle::Bus;
use super::running::Engine;
use super::wiring::CommandBus;
use crate::store::port::Port;

/// The most rows on a page.
const PAGE: usize = 50;

pub(crate) struct Survey<'a, B: CommandBus>(pub(crate) &'a Bus<B>);

impl<B: CommandBus> Survey<'_, B> {
    fn engine(&self) -> &Engine {
        &self.0.engine
    }

    fn store(&self) -> &(dyn Port + 'static) {
        &*self.engine().core.store
    }
}

/// Serializes as it prints, since a JSON reader may round a wide number.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Text<T>(T);

impl<T: std::fmt::Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}
