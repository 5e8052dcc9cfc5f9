//! Consumers as a pipeline: the guarantees C01 to C05.

mod amounts;
#[cfg(feature = "cluster")]
pub mod round_trips;
mod sharing;
mod split;
pub mod window;
