//! Indexes: further orders of a projection's rows, by some of their fields.
//!
//! [`definition`] says which entries a row has. An [`Index`] is what an application holds: one index, with the
//! [`conditions`] that it has been narrowed by.

pub(crate) mod conditions;
pub(crate) mod definition;
pub(crate) mod words;

use alloc::string::String;
use alloc::vec::Vec;
use core::marker::PhantomData;
use core::ops::RangeBounds;

use self::conditions::{Condition, Conditions};
use super::key::{Key, bytes_of};
use super::key_ranges::KeyRanges;
use super::projection::Projection;

/// An index of the projection `P`, or a range of one. [`#[derive(Indexed)]`](macro@crate::Indexed) makes a constant for
/// each index.
///
/// `Parts` is a tuple of the types of the parts that are still open. Each method narrows the first of them.
///
/// ```
/// # use bombay::Timestamp;
/// #[derive(bombay::Indexed)]
/// #[index(queue = (officer, submitted))]
/// struct Case { officer: String, submitted: Timestamp }
///
/// let recent = Case::QUEUE.under("ann").range("2030-01-01T00:00:00Z".parse::<Timestamp>()?..);
/// # Ok::<(), bombay::Error>(())
/// ```
#[must_use]
pub struct Index<P, Parts = ()> {
    /// The index's place among those of `P`.
    number: usize,
    /// How many parts have been narrowed to a list of values.
    fixed: usize,
    /// The conditions so far, each with the number of the part that it is for.
    narrowed: Vec<(usize, KeyRanges)>,
    types: PhantomData<fn() -> (P, Parts)>,
}

/// The type of an index's part that is declared as `words(..)`.
///
/// See [`#[derive(Indexed)]`](macro@crate::Indexed) for an example.
#[derive(Debug)]
pub enum Words {}

impl<P, Parts> Index<P, Parts> {
    #[doc(hidden)]
    pub const fn __new(number: usize) -> Self {
        Self { number, fixed: 0, narrowed: Vec::new(), types: PhantomData }
    }

    fn narrow<Rest>(mut self, all_of: impl IntoIterator<Item = KeyRanges>) -> Index<P, Rest> {
        let part = self.narrowed.last().map_or(0, |(part, _)| part + 1);
        self.narrowed.extend(all_of.into_iter().map(|values| (part, values)));
        Index { number: self.number, fixed: self.fixed, narrowed: self.narrowed, types: PhantomData }
    }
}

impl<P: Projection, Parts> Index<P, Parts> {
    /// The places of the index's fields.
    pub(crate) fn fields(&self) -> &'static [usize] {
        P::__INDEXES.layout.indexes[self.number].parts
    }

    /// What a row must meet to be in this stretch of the index.
    pub(crate) fn into_conditions(self) -> Conditions {
        let (fields, parts) = (P::__INDEXES.layout.fields, self.fields());
        let open = &parts[self.narrowed.last().map_or(0, |(part, _)| part + 1)..];
        // A row has no entry if a part that may have many values has none.
        let present = open.iter().filter(|field| fields[**field].has_many()).map(|field| (*field, KeyRanges::all()));
        let narrowed = self.narrowed.into_iter().map(|(part, values)| (parts[part], values));
        let fields = narrowed.chain(present).map(|(field, values)| Condition { field, values }).collect();
        Conditions { keys: KeyRanges::all(), fields, index: Some((self.number, self.fixed)) }
    }
}

impl<P, Parts: OpenParts<First: Key>> Index<P, Parts> {
    /// The rows whose next part has this value.
    pub fn under(self, value: impl PartValue<Parts::First>) -> Index<P, Parts::Rest> {
        self.among([value])
    }

    /// The rows whose next part has any of these values. They come in the order of the parts that follow, unless
    /// there are more than 256 combinations of values.
    pub fn among<V: PartValue<Parts::First>>(self, values: impl IntoIterator<Item = V>) -> Index<P, Parts::Rest> {
        Self { fixed: self.fixed + 1, ..self }.narrow([KeyRanges::only(values.into_iter().map(V::encode))])
    }

    /// The rows whose next part is in this range.
    pub fn range(self, values: impl RangeBounds<Parts::First>) -> Index<P> {
        self.narrow([KeyRanges::between(values.start_bound().map(bytes_of), values.end_bound().map(bytes_of))])
    }
}

impl<P, Parts: OpenParts<First = Words>> Index<P, Parts> {
    /// The rows that have, for each word of `text`, a word that begins with it. Case and accents do not count. A text
    /// without words finds every row that has any.
    pub fn search(self, text: &str) -> Index<P> {
        let beginnings = words::beginnings(text);
        let any = beginnings.is_empty().then(KeyRanges::all);
        self.narrow(beginnings.into_iter().chain(any))
    }
}

impl<P, Parts> Clone for Index<P, Parts> {
    fn clone(&self) -> Self {
        Self { number: self.number, fixed: self.fixed, narrowed: self.narrowed.clone(), types: PhantomData }
    }
}

/// The types of an index's parts that have not been narrowed, if there are any.
#[diagnostic::on_unimplemented(message = "every part of this index has been narrowed already")]
pub trait OpenParts {
    /// The part that is narrowed next.
    type First;
    /// A tuple of those after it.
    type Rest;
}

macro_rules! open_parts {
    ($(($($rest:ident)*))*) => {$(
        impl<A, $($rest),*> OpenParts for (A, $($rest),*) {
            type First = A;
            type Rest = ($($rest,)*);
        }
    )*};
}
open_parts!(() (B) (B C) (B C D));

/// A value of an index's part whose type is `T`.
#[diagnostic::on_unimplemented(
    message = "the next part of this index is a `{T}`",
    label = "is a `{Self}`",
    note = "parts are narrowed in the order of their declaration; pass a reference, or a `&str` for a `String`",
    note = "for a value that may be missing, write `value.map(|value| INDEX.under(value))`"
)]
pub trait PartValue<T> {
    /// The value's encoding as a key.
    fn encode(self) -> Vec<u8>;
}

#[diagnostic::do_not_recommend]
impl<T: Key> PartValue<T> for &T {
    fn encode(self) -> Vec<u8> {
        bytes_of(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Key> PartValue<Option<T>> for &T {
    fn encode(self) -> Vec<u8> {
        bytes_of(&Some(self.clone()))
    }
}

#[diagnostic::do_not_recommend]
impl PartValue<String> for &str {
    fn encode(self) -> Vec<u8> {
        self.into()
    }
}

#[diagnostic::do_not_recommend]
impl PartValue<Option<String>> for &str {
    fn encode(self) -> Vec<u8> {
        bytes_of(&Some(String::from(self)))
    }
}
