//! What generated code and Bombay's own tests call. Nothing here is stable.

#[cfg(feature = "engine")]
mod bus;
#[cfg(feature = "domain")]
mod domain;

pub use alloc::string::String;
pub use alloc::vec::Vec;

pub use bombay_runtime::__private::*;

#[cfg(feature = "engine")]
pub use self::bus::*;
#[cfg(feature = "domain")]
pub use self::domain::*;
#[cfg(feature = "engine")]
pub use crate::store::faults::{Commits, Faults, Mishap};
#[cfg(feature = "domain")]
pub use crate::{__bombay_with_engine as with_engine, domain::decision::bounded, *};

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
