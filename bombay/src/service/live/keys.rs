//! A set of row keys, as an application names it.

use std::marker::PhantomData;
use std::ops::RangeBounds;

use crate::Key;
use crate::domain::key::{bytes_of, push_part};
use crate::domain::key_range::KeyRange;
use crate::domain::key_ranges::KeyRanges;

/// A set of row keys, with which [`ViewOptions::keys`](crate::service::ViewOptions::keys) says which rows a principal
/// may see. Rows outside the set are never read for that principal.
///
/// ```
/// # use {bombay::service::*, book::*};
/// let options = ViewOptions::<Member>::default().keys(|who| match who.fact("role") {
///     Some("librarian") => Keys::all(),
///     _ => Keys::only([who.id().to_owned()]),
/// });
///
/// // For a projection whose key is a branch and a barcode:
/// let north = Keys::<(String, Barcode)>::under(&"north".to_owned());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Keys<K>(pub(super) KeyRanges, PhantomData<fn() -> K>);

impl<K: Key> Keys<K> {
    /// Every key.
    pub fn all() -> Self {
        Self::range(..)
    }

    /// Only the listed keys. An empty list allows no row.
    pub fn only(keys: impl IntoIterator<Item = K>) -> Self {
        Self(KeyRanges::only(keys.into_iter().map(|key| bytes_of(&key))), PhantomData)
    }

    /// The keys in a range.
    pub fn range(keys: impl RangeBounds<K>) -> Self {
        Self(KeyRanges::between(keys.start_bound().map(bytes_of), keys.end_bound().map(bytes_of)), PhantomData)
    }

    /// All keys that are tuples with these leading parts: the first one or, of three, a pair of the first two.
    pub fn starting_with(leading: &impl Leading<K>) -> Self {
        Self(KeyRange::prefix(&leading.prefix()).into(), PhantomData)
    }
}

impl<K> Keys<K> {
    pub(super) fn intersection(&self, other: &Self) -> Self {
        Self(self.0.intersection(&other.0), PhantomData)
    }
}

impl<A: Key, B: Key> Keys<(A, B)> {
    /// All keys that are pairs whose first part is `first`, such as all keys of one tenant. For keys of three parts, use
    /// [`starting_with`](Self::starting_with).
    pub fn under(first: &A) -> Self {
        Self::starting_with(first)
    }
}

/// The first part of the tuple `K`, or a pair of the first two of its three parts.
#[diagnostic::on_unimplemented(
    message = "a key `{K}` does not start with `{Self}`",
    note = "give the key's first part or, if it has three, a pair of the first two"
)]
pub trait Leading<K> {
    /// What the encodings of all such keys start with.
    fn prefix(&self) -> Vec<u8>;
}

#[diagnostic::do_not_recommend]
impl<A: Key, B> Leading<(A, B)> for A {
    fn prefix(&self) -> Vec<u8> {
        first_part(self)
    }
}

#[diagnostic::do_not_recommend]
impl<A: Key, B, C> Leading<(A, B, C)> for A {
    fn prefix(&self) -> Vec<u8> {
        first_part(self)
    }
}

#[diagnostic::do_not_recommend]
impl<A: Key, B: Key, C> Leading<(A, B, C)> for (A, B) {
    fn prefix(&self) -> Vec<u8> {
        [first_part(&self.0), first_part(&self.1)].concat()
    }
}

fn first_part<A: Key>(first: &A) -> Vec<u8> {
    let mut bytes = Vec::new();
    push_part(&bytes_of(first), &mut bytes);
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn under_a_first_part_is_no_key_whose_first_part_only_starts_with_it() {
        let Keys::<(String, u8)>(under, _) = Keys::under(&"a".to_owned());
        let seen = ["a", "ab", "a\0", "a\0\0", ""].map(|first| under.contains(&bytes_of(&(first.to_owned(), 0u8))));
        assert_eq!(seen, [true, false, false, false, false]);
    }

    #[test]
    fn a_key_of_three_parts_starts_with_one_or_two() {
        let keys = [(1u8, 0u8, 9u8), (1, 1, 0), (2, 1, 0)].map(|key| bytes_of(&key));
        let seen = |Keys(set, _): Keys<(u8, u8, u8)>| keys.each_ref().map(|key| set.contains(key));
        assert_eq!(seen(Keys::starting_with(&1)), [true, true, false]);
        assert_eq!(seen(Keys::starting_with(&(1, 1))), [false, true, false]);
    }
}
