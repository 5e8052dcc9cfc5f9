//! What generated code and Bombay's own tests call. Nothing here is stable.

pub use alloc::string::String;
pub use alloc::vec::Vec;

pub use bombay_runtime::__private::*;

#[cfg(feature = "engine")]
pub use crate::store::faults::{Commits, Fault, Faults};
#[cfg(feature = "domain")]
pub use crate::{__bombay_with_engine as with_engine, domain::decision::into_kernel, *};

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

/// A projection's handler returns nothing, or a result with any error.
#[cfg(feature = "domain")]
#[diagnostic::on_unimplemented(
    message = "a projection's handler cannot return `{Self}`",
    note = "return `()`, or `Result<(), E>` where `E` is an error, such as `bombay::RowError`"
)]
pub trait Folded {
    /// The result, with its error boxed.
    fn boxed(self) -> Result<(), crate::BoxError>;
}

#[cfg(feature = "domain")]
impl Folded for () {
    fn boxed(self) -> Result<(), crate::BoxError> {
        Ok(())
    }
}

#[cfg(feature = "domain")]
#[diagnostic::do_not_recommend]
impl<E: Into<crate::BoxError>> Folded for Result<(), E> {
    fn boxed(self) -> Result<(), crate::BoxError> {
        self.map_err(Into::into)
    }
}
