//! What generated code and Bombay's own tests call. Nothing here is stable.

#[cfg(feature = "domain")]
mod domain;
#[cfg(feature = "simulation")]
pub mod fuzz;

pub use alloc::boxed::Box;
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
#[cfg(feature = "engine")]
pub use crate::testing::schema::LockOf;
#[cfg(feature = "domain")]
pub use crate::{__bombay_with_engine as with_engine, wiring::*, *};

/// A saga or projection of the bus `B`. `Follower::of` compiles only if the bus has every aggregate and route that the
/// saga or projection needs.
#[cfg(feature = "engine")]
pub type Follower<B> = crate::rules::bus::Follower<B>;

/// A slice of the bus `B`. `Included::of` compiles only if the bus has all that the slice needs.
#[cfg(feature = "engine")]
pub type Included<B> = crate::rules::slices::Included<B>;

/// Expands to its input, the generated code that wires a domain to the engine. Without the `engine` feature it expands
/// to nothing, so that the domain also builds without `std`.
#[cfg(feature = "engine")]
#[doc(hidden)]
#[macro_export]
macro_rules! __bombay_with_engine {
    ($($wiring:tt)*) => { $($wiring)* };
}

/// Expands to nothing. Its input is the generated code that wires a domain to the engine, and this build has no engine.
/// Leaving that code out lets the domain build without `std`.
#[cfg(not(feature = "engine"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __bombay_with_engine {
    ($($wiring:tt)*) => {};
}
