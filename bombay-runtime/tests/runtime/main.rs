//! The runtime's behaviour, through its public interface. Most tests run on a paused clock, where a wait
//! that would never end shows as a timeout at once.

#![cfg(all(feature = "multi-thread", not(bombay_loom)))]

extern crate bombay_runtime as bombay;

mod accounting;
mod derive;
mod entities;
mod hand_over;
mod jobs;
mod lifecycle;
mod memory;
#[cfg(all(feature = "tracing", feature = "metrics"))]
mod observing;
mod probe;
mod queries;
mod routing;
mod sending;
mod supervision;
mod wakers;

const INLINE: bool = false;

/// The same tests, with inline actors.
#[path = "."]
#[allow(clippy::duplicate_mod)]
mod inline {
    mod accounting;
    mod entities;
    mod jobs;
    mod lifecycle;
    mod memory;
    #[cfg(all(feature = "tracing", feature = "metrics"))]
    mod observing;
    pub mod probe;
    mod queries;
    mod routing;
    mod sending;
    mod supervision;
    mod wakers;

    const INLINE: bool = true;
}
