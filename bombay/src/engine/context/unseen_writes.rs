//! Whether the store can hold writes that this process has not seen.
//!
//! On a store that several processes share, it can in two ways: another node has written, or a commit of this node's
//! was given up on and has landed afterwards. A decision that rests on what was read earlier could then run a command
//! twice, or answer from a stale state. Each guard against that asks [`UnseenWrites::are_possible`], so that a store
//! with one writer does not pay for it.

use crate::store::port::Port;

pub(crate) struct UnseenWrites {
    are_possible: bool,
}

impl UnseenWrites {
    pub(crate) fn of(store: &dyn Port) -> Self {
        Self { are_possible: store.leases().is_some() }
    }

    pub(crate) fn are_possible(&self) -> bool {
        self.are_possible
    }
}
