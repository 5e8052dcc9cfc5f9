//! Small checks that turn a mismatch in a domain into one sentence.

use core::fmt::Debug;
use core::hash::Hash;

use crate::BoxError;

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

/// Lets a closure's parameter be inferred from its argument.
pub fn call<T, R>(function: impl FnOnce(&T) -> R, argument: &T) -> R {
    function(argument)
}

/// The supertraits of `Key`, as one bound.
pub trait KeyLike: Clone + Eq + Hash + Debug + Send + Sync + 'static {}

impl<T: Clone + Eq + Hash + Debug + Send + Sync + 'static> KeyLike for T {}

/// Fails the build with `message` unless `T` has no state, and so needs no `apply`.
#[track_caller]
pub const fn check_stateless<T>(message: &str) {
    assert!(size_of::<T>() == 0, "{}", message);
}
