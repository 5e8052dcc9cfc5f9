//! Actors and event sourcing from an annotated domain.

#![no_std]

pub use bombay_macros::Msg;
pub use bombay_runtime::*;
