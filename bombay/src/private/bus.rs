//! The checks that `#[command_bus]` makes in constants.

use crate::wiring::{CommandBus, RunsOn, Wiring};

/// A stored name and a version.
type Name = (&'static str, u32);

/// Proof that a saga or projection has all that it needs on the bus `B`.
pub struct Follower<B: CommandBus> {
    /// What it is stored under.
    pub name: Name,
    /// Registers it.
    pub wire: fn(&mut Wiring<B>),
}

impl<B: CommandBus> Follower<B> {
    /// The proof for `T`.
    pub const fn of<T: RunsOn<B>>() -> Self {
        Self { name: (T::NAME, T::VERSION), wire: T::wire }
    }
}

/// Fails the build with `message` if `name` is among `others`.
#[track_caller]
pub const fn check_distinct(name: Name, mut others: &[Name], message: &str) {
    while let [other, rest @ ..] = others {
        assert!(name.1 != other.1 || !same(name.0.as_bytes(), other.0.as_bytes()), "{}", message);
        others = rest;
    }
}

const fn same(left: &[u8], right: &[u8]) -> bool {
    match (left, right) {
        ([first, left @ ..], [other, right @ ..]) => *first == *other && same(left, right),
        _ => left.is_empty() && right.is_empty(),
    }
}
