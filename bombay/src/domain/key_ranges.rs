//! A set of keys in their stored form, kept as ranges.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use core::ops::Bound;

use super::key_range::KeyRange;

/// Its ranges are sorted, none is empty, and no two overlap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct KeyRanges(Vec<KeyRange>);

impl KeyRanges {
    pub(crate) fn all() -> Self {
        KeyRange::default().into()
    }

    pub(crate) fn only(keys: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let keys: BTreeSet<_> = keys.into_iter().collect();
        Self(keys.into_iter().map(KeyRange::only).collect())
    }

    pub(crate) fn between(start: Bound<Vec<u8>>, end: Bound<Vec<u8>>) -> Self {
        KeyRange::between(start, end).into()
    }

    pub(crate) fn is_all(&self) -> bool {
        self.0 == [KeyRange::default()]
    }

    /// The keys, if each range is one key.
    pub(crate) fn listed(&self) -> Option<impl ExactSizeIterator<Item = &[u8]> + Clone> {
        self.0.iter().all(KeyRange::is_one_key).then(|| self.0.iter().map(|range| &range.from[..]))
    }

    pub(crate) fn contains(&self, key: &[u8]) -> bool {
        self.0.get(self.index_of(key)).is_some_and(|range| *range.from <= *key)
    }

    pub(crate) fn intersection(&self, other: &Self) -> Self {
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

    pub(crate) fn iter(&self) -> core::slice::Iter<'_, KeyRange> {
        self.0.iter()
    }
}

impl From<KeyRange> for KeyRanges {
    fn from(range: KeyRange) -> Self {
        [range].into_iter().collect()
    }
}

/// The union of the ranges. Those that only touch stay apart, so that a list of keys stays one.
impl FromIterator<KeyRange> for KeyRanges {
    fn from_iter<I: IntoIterator<Item = KeyRange>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_by(|a, b| a.from.cmp(&b.from));
        ranges.dedup_by(|later, earlier| {
            let overlaps = earlier.until.as_ref().is_none_or(|until| later.from < *until);
            if overlaps {
                earlier.until = earlier.until.take().zip(later.until.take()).map(|(a, b)| a.max(b));
            }
            overlaps
        });
        Self(ranges)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn key() -> impl Strategy<Value = Vec<u8>> {
        proptest::collection::vec(0..3u8, 0..3)
    }

    fn ranges() -> impl Strategy<Value = KeyRanges> {
        let bound =
            || prop_oneof![Just(Bound::Unbounded), key().prop_map(Bound::Included), key().prop_map(Bound::Excluded)];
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
        fn an_intersection_has_the_keys_that_are_in_both_and_a_union_those_in_either(a in ranges(), b in ranges(), key in key()) {
            prop_assert_eq!(a.intersection(&b).contains(&key), has(&a, &key) && has(&b, &key));
            let union: KeyRanges = a.iter().chain(b.iter()).cloned().collect();
            prop_assert_eq!(union.contains(&key), has(&a, &key) || has(&b, &key));
        }
    }
}
