//! A bus from start to end: its options, opening it, its health, waiting for it to settle, and shutting it down.

pub(crate) mod cluster;
mod engine;
#[cfg(feature = "service")]
pub(crate) mod health;
pub(crate) mod open;
pub(crate) mod options;
pub(crate) mod settle;
pub(crate) mod shutdown;
mod skip;
