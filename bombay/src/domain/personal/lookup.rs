//! Makes the tokens by which an index or a unique rule finds a personal value, for generated code.

use super::keys::{self, Token};
use super::value::Personal;
use crate::domain::index::words;
use crate::domain::key::bytes_of;
use crate::{Key, Stored};

/// A field, or what a `#[unique]` method returns, with any number of personal values.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be indexed or unique",
    note = "use a `Personal` of a key, such as `Personal<String>`, or an `Option`, `Vec` or slice of those"
)]
pub trait PersonalValues {
    /// The type inside each.
    type Value: Key + Stored;

    /// Calls `visit` with each.
    fn each(&self, visit: &mut dyn FnMut(&Personal<Self::Value>));
}

#[diagnostic::do_not_recommend]
impl<T: Key + Stored> PersonalValues for Personal<T> {
    type Value = T;

    fn each(&self, visit: &mut dyn FnMut(&Self)) {
        visit(self);
    }
}

#[diagnostic::do_not_recommend]
impl<V: PersonalValues + ?Sized> PersonalValues for &V {
    type Value = V::Value;

    fn each(&self, visit: &mut dyn FnMut(&Personal<V::Value>)) {
        V::each(self, visit);
    }
}

macro_rules! collections {
    ($($collection:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<V: PersonalValues> PersonalValues for $collection {
            type Value = V::Value;

            fn each(&self, visit: &mut dyn FnMut(&Personal<V::Value>)) {
                self.iter().for_each(|item| item.each(visit));
            }
        }
    )*};
}

collections!(Option<V>, Vec<V>, [V]);

/// The tokens of what `parts` makes of each value that is not erased.
fn tokens_of<V: PersonalValues>(values: &V, parts: fn(&V::Value) -> Vec<Vec<u8>>) -> Vec<Token> {
    let mut tokens = Vec::new();
    values.each(&mut |personal| {
        if let Some(value) = personal.get() {
            let id =
                personal.key_id().expect("a new `Personal` value here: `apply` and a projection can only copy one");
            tokens.extend(parts(&value).iter().filter_map(|part| keys::token(id, part)));
        }
    });
    tokens
}

/// The token of each whole value.
pub fn value_tokens(values: &impl PersonalValues) -> Vec<Token> {
    tokens_of(values, |value| vec![bytes_of(value)])
}

/// The token of each word.
pub fn word_tokens(values: &impl PersonalValues) -> Vec<Token> {
    tokens_of(values, |value| words::of(&value.text()))
}
