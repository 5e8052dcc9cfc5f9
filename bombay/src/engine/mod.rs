//! What runs a domain: aggregate hosts, the consumer loop, timers, and the handle on them all.

pub(crate) mod causes;
mod claim;
pub(crate) mod clock;
pub(crate) mod consumer;
pub(crate) mod context;
pub(crate) mod dead_letters;
mod diagram;
mod due;
mod effect;
pub(crate) mod fold;
pub(crate) mod handle;
#[cfg(feature = "service")]
mod health;
pub(crate) mod history;
pub(crate) mod host;
#[cfg(feature = "simulation")]
pub(crate) mod inspect;
#[cfg(feature = "zenoh")]
pub mod integration;
pub(crate) mod options;
pub(crate) mod peers;
pub(crate) mod placement;
pub(crate) mod record;
pub(crate) mod request;
#[cfg(feature = "service")]
pub(crate) mod rows;
mod running;
pub(crate) mod schedule;
mod snapshot;
pub(crate) mod station;
#[cfg(feature = "service")]
pub(crate) mod survey;
mod timer;
#[cfg(feature = "tower")]
pub(crate) mod tower;
pub(crate) mod view;
pub mod wiring;

use crate::Error;

/// The most items that one read returns.
pub(crate) const MAX_ITEMS: usize = 10_000;

/// Runs the application's code, and turns its panic into an error.
pub(crate) fn guarded<T>(code: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    bombay_runtime::platform::catch_panic(code).unwrap_or_else(|panic| Err(Error::Panicked(panic.to_string())))
}
