//! A range of keys in their stored form, which sorts as the keys themselves do.

use alloc::vec::Vec;
use core::cmp::Ordering;
use core::ops::Bound;

/// Keys from `from` up to, and not including, `until`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct KeyRange {
    pub(crate) from: Vec<u8>,
    pub(crate) until: Option<Vec<u8>>,
}

impl KeyRange {
    /// All keys that start with `prefix`.
    pub(crate) fn prefix(prefix: &[u8]) -> Self {
        let until = prefix.iter().rposition(|byte| *byte < u8::MAX).map(|last| {
            let mut until = prefix[..=last].to_vec();
            until[last] += 1;
            until
        });
        Self { from: prefix.to_vec(), until }
    }

    /// The range that holds `key` and no other.
    pub(crate) fn only(key: Vec<u8>) -> Self {
        Self { until: Some(Self::after(&key)), from: key }
    }

    pub(crate) fn between(start: Bound<Vec<u8>>, end: Bound<Vec<u8>>) -> Self {
        let from = match start {
            Bound::Included(key) => key,
            Bound::Excluded(key) => Self::after(&key),
            Bound::Unbounded => Vec::new(),
        };
        let until = match end {
            Bound::Included(key) => Some(Self::after(&key)),
            Bound::Excluded(key) => Some(key),
            Bound::Unbounded => None,
        };
        Self { from, until }
    }

    /// The same range, with `prefix` put in front of each of its keys.
    pub(crate) fn under(&self, prefix: &[u8]) -> Self {
        let until = self.until.as_ref().map(|until| [prefix, until].concat());
        Self { from: [prefix, &self.from].concat(), until: until.or_else(|| Self::prefix(prefix).until) }
    }

    /// The smallest key above `key`.
    pub(crate) fn after(key: &[u8]) -> Vec<u8> {
        [key, &[0]].concat()
    }

    /// Whether the range holds `from` and no other key.
    pub(crate) fn is_one_key(&self) -> bool {
        self.until.as_deref().and_then(|until| until.strip_prefix(&self.from[..])) == Some(&[0])
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.until.as_ref().is_some_and(|until| *until <= self.from)
    }
}

/// The way in which keys are gone through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Direction {
    #[default]
    Ascending,
    Descending,
}

impl Direction {
    pub(crate) fn reversed_if(self, is_reversed: bool) -> Self {
        if (self == Self::Descending) == is_reversed { Self::Ascending } else { Self::Descending }
    }

    /// How `a` compares with `b`, where what is reached first is less.
    pub(crate) fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        if self == Self::Ascending { a.cmp(b) } else { b.cmp(a) }
    }

    /// The keys that are reached after `key`.
    pub(crate) fn past(self, key: &[u8]) -> KeyRange {
        match self {
            Self::Ascending => KeyRange { from: KeyRange::after(key), until: None },
            Self::Descending => KeyRange { from: Vec::new(), until: Some(key.to_vec()) },
        }
    }

    /// The keys that are reached before `key`, and `key` itself.
    #[cfg(feature = "service")]
    pub(crate) fn up_to(self, key: &[u8]) -> KeyRange {
        match self {
            Self::Ascending => KeyRange { from: Vec::new(), until: Some(KeyRange::after(key)) },
            Self::Descending => KeyRange { from: key.to_vec(), until: None },
        }
    }
}
