//! How nodes reach each other: over Zenoh, or in a simulation.

use std::time::Duration;

use bombay_runtime::platform::{BoxFuture, Shared};

use super::member::Member;
use crate::Error;
use crate::bus::answer::Failure;
use crate::store::leases::NodeId;

/// A message that tells other nodes which part of the store has something new to read.
#[derive(Clone, Copy)]
pub(crate) enum Hint {
    Log,
    Leases,
    Schedules,
    Chunks,
}

pub(crate) trait Transport: Send + Sync {
    /// Starts passing incoming calls and hints to `member`, and telling it of nodes that come and go. The transport
    /// must hold `member` by a weak reference, since `member` owns the transport.
    fn listen(&self, member: &Shared<Member>) -> Result<(), Error>;

    /// Sends `frame` to `node`, and waits up to `limit` for the reply. It may fail with `Failure::NotSent` only if
    /// `node` has not seen the frame, and never will.
    fn call(&self, node: NodeId, frame: Vec<u8>, limit: Duration) -> BoxFuture<'_, Result<Vec<u8>, Failure>>;

    /// Sends `hint` to all other nodes without waiting. It may be lost.
    fn hint(&self, hint: Hint);

    /// Stops taking calls from clients. Calls from other nodes are still taken.
    fn retire(&self);

    fn close(&self) -> BoxFuture<'_, ()>;
}
