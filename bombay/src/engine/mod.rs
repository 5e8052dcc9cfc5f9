//! Runs a domain: hosts its aggregates, feeds its sagas and projections, and fires its deadlines.
//!
//! Each module imports only those that are listed after it, which `.ci/layers` checks:
//!
//! - `api`: what an application holds: the bus, and the handles that it returns.
//! - `lifecycle`: opening a bus, its health, waiting for it to settle, and shutting it down.
//! - `wiring`: the plan of a bus, which the macros fill in.
//! - `integration`: events, mirrors and commands between services.
//! - `personal`: forgetting a person, and listing what is stored about one.
//! - `purge`: deleting the records of instances that have ended.
//! - `tenant`: the databases of a bus, finding a tenant among them, and moving, exporting or deleting one.
//! - `node`: this process as one node: its leases, and the control requests that it answers.
//! - `consumer`: the loop that follows the log, and the sagas, workflows, projections and sinks that it runs.
//! - `command`: routes a command to its aggregate, effect or workflow, and commits the answer.
//! - `journal`: the records that the engine stores, and rebuilding a state from them.
//! - `context`: what all of the above share: the store, the clocks, the leases and the signal to stop.
//! - `time`: the clocks, the due queue and the timer.

pub(crate) mod api;
pub(crate) mod command;
pub(crate) mod consumer;
pub(crate) mod context;
#[cfg(feature = "multi-thread")]
pub mod integration;
pub(crate) mod journal;
pub(crate) mod lifecycle;
pub(crate) mod node;
#[cfg(feature = "personal")]
pub(crate) mod personal;
pub(crate) mod purge;
pub(crate) mod tenant;
pub(crate) mod time;
pub mod wiring;

use std::pin::pin;

use futures_util::future::{Either, select};
use tokio::sync::watch;

use crate::Error;
use crate::domain::shape::Shape;

/// The most items that one read returns.
pub(crate) const MAX_ITEMS: usize = 10_000;

/// Runs the application's code, and turns its panic into an error.
pub(crate) fn panic_to_error<T>(code: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    bombay_runtime::platform::catch_panic(code).unwrap_or_else(|panic| Err(Error::Panicked(panic.to_string())))
}

/// A hash of a type's structure, by which a stored digest of a command tells that its type has changed since.
pub(crate) fn fingerprint(shape: fn() -> Shape) -> u32 {
    panic_to_error(|| Ok(shape().hash() as u32)).unwrap_or(0)
}

/// Runs `work` until it ends, or returns `None` once `stop` is true, even if it was true before the first poll.
pub(crate) async fn until_stopped<T>(stop: &mut watch::Receiver<bool>, work: impl Future<Output = T>) -> Option<T> {
    let stopped = async { drop(stop.wait_for(|stopped| *stopped).await) };
    match select(pin!(stopped), pin!(work)).await {
        Either::Left(_) => None,
        Either::Right((output, _)) => Some(output),
    }
}
