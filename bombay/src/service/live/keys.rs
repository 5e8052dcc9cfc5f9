//! Sets of row keys, kept as key ranges: those that a principal may see, and those that a request asks for.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use crate::Key;
use crate::domain::key::{bytes_of, first_part};
use crate::domain::key_range::KeyRange;

/// A set of row keys, with which [`ViewOptions::keys`](crate::service::ViewOptions::keys) says which rows a principal
/// may see. Rows outside the set are never read for that principal.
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
}

impl<K> Keys<K> {
    pub(super) fn intersection(&self, other: &Self) -> Self {
        Self(self.0.intersection(&other.0), PhantomData)
    }
}

impl<A: Key, B: Key> Keys<(A, B)> {
    /// All keys that are pairs whose first part is `first`, such as all keys of one tenant.
    pub fn under(first: &A) -> Self {
        Self(KeyRanges(vec![KeyRange::prefix(&first_part(first))]), PhantomData)
    }
}

/// A set of keys. Its ranges are sorted, none is empty, and no two overlap.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::service) struct KeyRanges(Vec<KeyRange>);

impl KeyRanges {
    pub(in crate::service) fn only(keys: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let keys: std::collections::BTreeSet<_> = keys.into_iter().collect();
        Self(keys.into_iter().map(|key| KeyRange { until: Some(KeyRange::after(&key)), from: key }).collect())
    }

    pub(in crate::service) fn between(start: Bound<Vec<u8>>, end: Bound<Vec<u8>>) -> Self {
        Self(Some(KeyRange::between(start, end)).into_iter().filter(|range| !range.is_empty()).collect())
    }

    pub(in crate::service) fn intersection(&self, other: &Self) -> Self {
        let overlaps = self.0.iter().flat_map(|mine| {
            let theirs = other.0[other.index_of(&mine.from)..].iter();
            theirs
                .map(|theirs| KeyRange {
                    from: (&mine.from).max(&theirs.from).clone(),
                    until: mine.until.iter().chain(&theirs.until).min().cloned(),
                })
                .take_while(|overlap| !overlap.is_empty())
        });
        Self(overlaps.collect())
    }

    /// The index of the first range that does not end before `key`.
    fn index_of(&self, key: &[u8]) -> usize {
        self.0.partition_point(|range| range.until.as_deref().is_some_and(|until| until <= key))
    }

    /// The entries of `map` whose keys are in this set. Ranges before the first key and after the last are not visited.
    pub(super) fn select<'a, V>(&'a self, map: &'a BTreeMap<Vec<u8>, V>) -> impl Iterator<Item = (&'a Vec<u8>, &'a V)> {
        let first = map.keys().next().map_or(self.0.len(), |first| self.index_of(first));
        let last = map.keys().next_back();
        self.0[first..].iter().take_while(move |range| Some(&range.from) <= last).flat_map(|range| {
            let until = range.until.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
            map.range::<[u8], _>((Bound::Included(&range.from[..]), until))
        })
    }

    pub(in crate::service) fn iter(&self) -> impl Iterator<Item = &KeyRange> {
        self.0.iter()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn ranges() -> impl Strategy<Value = KeyRanges> {
        let key = || proptest::collection::vec(0..3u8, 0..3);
        let bound = move || {
            prop_oneof![Just(Bound::Unbounded), key().prop_map(Bound::Included), key().prop_map(Bound::Excluded)]
        };
        prop_oneof![
            proptest::collection::vec(key(), 0..6).prop_map(KeyRanges::only),
            (bound(), bound()).prop_map(|(start, end)| KeyRanges::between(start, end))
        ]
    }

    fn has(ranges: &KeyRanges, key: &Vec<u8>) -> bool {
        ranges.iter().any(|range| range.from <= *key && range.until.as_ref().is_none_or(|until| key < until))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2_000, ..Default::default() })]

        #[test]
        fn an_intersection_has_the_keys_that_are_in_both(
            a in ranges(),
            b in ranges(),
            key in proptest::collection::vec(0..3u8, 0..3),
        ) {
            prop_assert_eq!(has(&a.intersection(&b), &key), has(&a, &key) && has(&b, &key));
        }

        #[test]
        fn a_selection_has_the_entries_whose_keys_are_in_the_set(
            set in ranges(),
            map in proptest::collection::btree_map(proptest::collection::vec(0..3u8, 0..3), Just(()), 0..4),
        ) {
            prop_assert!(set.select(&map).eq(map.iter().filter(|(key, _)| has(&set, key))));
        }
    }

    #[test]
    fn under_a_first_part_is_no_key_whose_first_part_only_starts_with_it() {
        let Keys::<(String, u8)>(under, _) = Keys::under(&"a".to_owned());
        let seen = ["a", "ab", "a\0", "a\0\0", ""].map(|first| has(&under, &bytes_of(&(first.to_owned(), 0u8))));
        assert_eq!(seen, [true, false, false, false, false]);
    }
}
