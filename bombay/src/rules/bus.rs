//! Compile-time checks of the sagas and projections on a bus, and of the uniqueness of its stored names.

use super::Rule;
use crate::wiring::{CommandBus, HostedBy, RunsOn, Wiring};

/// A saga or projection of the bus `B`. [`Follower::of`] compiles only if the bus has every aggregate and route that
/// the saga or projection needs.
pub struct Follower<B: CommandBus> {
    pub name: &'static str,
    /// A projection's version, or 0 for a saga.
    pub version: u32,
    pub wire: fn(&mut Wiring<B>),
}

impl<B: CommandBus> Follower<B> {
    pub const fn of<T: RunsOn<B>>() -> Self {
        Self { name: T::NAME, version: T::VERSION, wire: T::wire }
    }
}

/// An item in one of the bus's lists: its stored name, its version, and its index in the list.
pub type Entry = (&'static str, u32, usize);

impl Rule {
    /// The stored name of an aggregate on the bus `B`. If the bus lists it twice, this call fails to compile, and the
    /// compiler reports only that conflict, and not the name as well.
    pub const fn hosted_name<B, A: HostedBy<B>>() -> &'static str {
        A::NAME
    }

    /// Fails the build with `message` if a projection is listed among the bus's sagas. Only a saga has the version 0.
    #[track_caller]
    pub const fn saga(version: u32, message: &str) {
        assert!(version == 0, "{}", message);
    }

    /// Fails the build with `message` if an earlier entry of the list has the same name and version.
    #[track_caller]
    pub const fn distinct((name, version, index): Entry, mut list: &[Entry], message: &str) {
        while let [other, rest @ ..] = list
            && other.2 < index
        {
            assert!(version != other.1 || !bytes_equal(name.as_bytes(), other.0.as_bytes()), "{}", message);
            list = rest;
        }
    }
}

/// Compares two names in a constant. It starts from the end, since names tend to share their beginnings.
pub(super) const fn bytes_equal(left: &[u8], right: &[u8]) -> bool {
    match (left, right) {
        ([left @ .., last], [right @ .., other]) => *last == *other && bytes_equal(left, right),
        _ => left.is_empty() && right.is_empty(),
    }
}
