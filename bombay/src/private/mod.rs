//! What generated code and Bombay's own tests call. Nothing here is stable.

#[cfg(feature = "domain")]
mod domain;
#[cfg(feature = "simulation")]
pub mod fuzz;

pub use alloc::string::String;
pub use alloc::vec::Vec;

pub use bombay_runtime::__private::*;
pub use bombay_runtime::platform;

#[cfg(feature = "domain")]
pub use self::domain::*;
#[cfg(feature = "engine")]
pub use crate::engine::wiring;
#[cfg(feature = "engine")]
pub use crate::rules::bus::Entry;
#[cfg(feature = "engine")]
pub use crate::store::faults::{Commits, Faults, Mishap};
#[cfg(feature = "domain")]
pub use crate::{__bombay_with_engine as with_engine, wiring::*, *};

/// A saga or projection of the bus `B`. Creating one compiles only if the bus has everything that it needs.
#[cfg(feature = "engine")]
pub type Follower<B> = crate::rules::bus::Follower<B>;

/// Keeps a domain's wiring only where there is an engine, so that it also builds without `std`.
#[cfg(feature = "engine")]
#[doc(hidden)]
#[macro_export]
macro_rules! __bombay_with_engine {
    ($($wiring:tt)*) => { $($wiring)* };
}

/// Keeps a domain's wiring only where there is an engine, so that it also builds without `std`.
#[cfg(not(feature = "engine"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __bombay_with_engine {
    ($($wiring:tt)*) => {};
}
