//! What a domain's own types and return values must be, where no public trait says so.

use core::fmt::Debug;

use crate::BoxError;

/// What is folded from events.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the state of an aggregate or saga",
    label = "needs `Debug` and `Default`",
    note = "add `#[derive(Debug, Default)]` to `{Self}`"
)]
pub trait State {}

#[diagnostic::do_not_recommend]
impl<T: Debug + Default> State for T {}

/// A projection's handler returns nothing, or a result with any error.
#[diagnostic::on_unimplemented(
    message = "a projection's handler cannot return `{Self}`",
    note = "return `()`, or `Result<(), E>` where `E` is an error, such as `bombay::RowError`"
)]
pub trait Folded {
    /// The result, with its error boxed.
    fn boxed(self) -> Result<(), BoxError>;
}

#[diagnostic::do_not_recommend]
impl Folded for () {
    fn boxed(self) -> Result<(), BoxError> {
        Ok(())
    }
}

#[diagnostic::do_not_recommend]
impl<E: Into<BoxError>> Folded for Result<(), E> {
    fn boxed(self) -> Result<(), BoxError> {
        self.map_err(Into::into)
    }
}

/// What routes an event to the instance of a saga whose key is a `K`.
#[diagnostic::on_unimplemented(
    message = "this event is correlated by `{Self}`, and the saga's key is `{K}`",
    label = "gives `{Self}`",
    note = "in `#[on(.., correlate = f)]`, name a function from the event to `{K}` or `Option<{K}>`"
)]
pub trait Correlation<K> {
    /// `None` where the event is not routed.
    fn into_key(self) -> Option<K>;
}

#[diagnostic::do_not_recommend]
impl<K> Correlation<K> for K {
    fn into_key(self) -> Option<K> {
        Some(self)
    }
}

#[diagnostic::do_not_recommend]
impl<K> Correlation<K> for Option<K> {
    fn into_key(self) -> Option<K> {
        self
    }
}
