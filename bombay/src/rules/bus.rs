//! The rules of the sagas and projections on a bus, and of its stored names.

use super::Rule;
use crate::wiring::{CommandBus, RunsOn, Wiring};

/// Proof that a saga or projection has all that it needs on the bus `B`.
pub struct Follower<B: CommandBus> {
    pub name: &'static str,
    /// 0 for a saga.
    pub version: u32,
    pub wire: fn(&mut Wiring<B>),
}

impl<B: CommandBus> Follower<B> {
    pub const fn of<T: RunsOn<B>>() -> Self {
        Self { name: T::NAME, version: T::VERSION, wire: T::wire }
    }
}

/// A stored name, a version, and a place in one of the bus's lists.
pub type Entry = (&'static str, u32, usize);

impl Rule {
    /// Fails the build with `message` if what is listed as a saga is a projection.
    #[track_caller]
    pub const fn saga(version: u32, message: &str) {
        assert!(version == 0, "{}", message);
    }

    /// Fails the build with `message` if an earlier entry of the list has the same name and version.
    #[track_caller]
    pub const fn distinct((name, version, place): Entry, mut list: &[Entry], message: &str) {
        while let [other, rest @ ..] = list
            && other.2 < place
        {
            assert!(version != other.1 || !same(name.as_bytes(), other.0.as_bytes()), "{}", message);
            list = rest;
        }
    }
}

/// From the end, since names tend to share their beginnings.
const fn same(left: &[u8], right: &[u8]) -> bool {
    match (left, right) {
        ([left @ .., last], [right @ .., other]) => *last == *other && same(left, right),
        _ => left.is_empty() && right.is_empty(),
    }
}
