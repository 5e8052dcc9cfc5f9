//! How nodes reach each other: over Zenoh, or in a simulation.

use std::time::Duration;

use bombay_runtime::platform::{BoxFuture, Shared};

use super::member::Member;
use crate::Error;
use crate::bus::answer::Failure;
use crate::store::leases::NodeId;

/// Where there is something new to read.
#[derive(Clone, Copy)]
pub(crate) enum Hint {
    Log,
    Leases,
    Schedules,
}

pub(crate) trait Transport: Send + Sync {
    /// From now on, passes calls, hints, and nodes that come and go to `member`. It must hold `member` weakly.
    fn listen(&self, member: &Shared<Member>) -> Result<(), Error>;

    /// Fails as not sent only if `node` has not seen the frame, and never will.
    fn call(&self, node: NodeId, frame: Vec<u8>, limit: Duration) -> BoxFuture<'_, Result<Vec<u8>, Failure>>;

    /// Sends `hint` to all other nodes without waiting. It may be lost.
    fn hint(&self, hint: Hint);

    /// Takes no more calls from clients.
    fn retire(&self);

    fn close(&self) -> BoxFuture<'_, ()>;
}
