//! The console's queries, one file for each page. A query never writes, and its file sets a limit on how much it reads.

mod dead_letters;
mod deadlines;
mod entry;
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

pub(crate) use self::dead_letters::{DeadLetterId, DeadLettersQuery};
pub(crate) use self::deadlines::DeadlinesQuery;
pub(crate) use self::log::{HistoryQuery, LogQuery};
pub(crate) use self::map::Map;
use crate::engine::api::inspect::Inspector;

/// The most rows on a page.
const PAGE_SIZE: usize = 50;

/// The queries of one database.
pub(crate) struct Queries<'a>(pub(crate) Inspector<'a>);

/// Serializes a value as its `Display` text, since JavaScript would round a 64-bit number.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Text<T>(T);

impl<T: std::fmt::Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}
