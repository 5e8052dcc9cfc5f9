//! Bounds on a domain's types and return values that no public trait expresses, each with its own compile error.

use core::fmt::Debug;

use crate::BoxError;

/// A type that can be the state of an aggregate or saga.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the state of an aggregate or saga",
    label = "needs `Debug` and `Default`",
    note = "add `#[derive(Debug, Default)]` to `{Self}`"
)]
pub trait State {}

#[diagnostic::do_not_recommend]
impl<T: Debug + Default> State for T {}

/// A field that can be one part of an index.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` cannot be a part of an index",
    note = "a part is a key: a string, an integer, a `bool`, a time, an `Option`, or a type with `#[derive(bombay::Key)]`",
    note = "for the items of a `Vec` or a set, write `each(field)`"
)]
pub trait IndexPart {}

#[diagnostic::do_not_recommend]
impl<T: crate::Key> IndexPart for T {}

/// A field whose items can be a part of an index.
#[diagnostic::on_unimplemented(
    message = "`each(..)` cannot index a `{Self}`",
    label = "has no items",
    note = "it takes a `Vec`, a set or an `Option` of keys"
)]
pub trait HasItems {}

#[diagnostic::do_not_recommend]
impl<T: crate::domain::index::definition::Collection> HasItems for T {}

/// What a projection's handler may return: nothing, or a result with any error.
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

/// What a `correlate` function may return, for a saga's key or a projection's partition key `K`: the key, or an `Option` of it.
#[diagnostic::on_unimplemented(
    message = "this event is correlated by `{Self}`, and the key is `{K}`",
    label = "gives `{Self}`",
    note = "in `on(.., correlate = f)`, name a function from the event to `{K}` or `Option<{K}>`"
)]
pub trait Correlation<K> {
    /// The key of the saga instance that gets the event, or `None` if no instance does.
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
