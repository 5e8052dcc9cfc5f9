//! A saga's handler for one type of deadline, found by the deadline's stored name.

use nexus::React;

use super::aggregate::StateOf;
use super::codec::{self, Stored};
use super::form::Form;
use super::recorded::Due;
use super::saga::{Awaits, Reaction, Saga, react};
use super::time::Timestamp;

/// A saga's handler for one type of deadline, with the deadline's stored name. [`Saga::DEADLINES`] lists them.
pub struct DeadlineHandler<S: Saga> {
    pub(crate) name: &'static str,
    pub(crate) was: &'static [&'static str],
    pub(crate) form: Form,
    /// Runs the handler, given the saga's state, the encoded deadline, the time for which it was set, and the time at
    /// which it fired.
    pub(crate) react: fn(&StateOf<S>, &[u8], Timestamp, Timestamp) -> Reaction<S>,
}

impl<S: Saga> DeadlineHandler<S> {
    /// The entry for the deadline `D`, which calls the saga's impl of `nexus::React<Due<D>, N>`.
    pub const fn new<D: Stored + Send + Sync, const N: usize>() -> Self
    where
        S: Awaits<D> + React<Due<D>, N>,
    {
        Self {
            name: S::DEADLINE,
            was: S::WAS,
            form: Form::of::<D>(),
            react: |state, stored, at, fired_at| {
                react::<S, _, N>(state, &Due { deadline: codec::decode::<D>(stored)?, at, fired_at })
            },
        }
    }

    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        S::DEADLINES.iter().find(|handler| handler.name == name || handler.was.contains(&name))
    }
}
