//! A range of keys in their stored form, which sorts as the keys themselves do.

use alloc::vec::Vec;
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
    #[cfg(feature = "fjall")]
    pub(crate) fn is_one_key(&self) -> bool {
        self.until.as_deref().and_then(|until| until.strip_prefix(&self.from[..])) == Some(&[0])
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.until.as_ref().is_some_and(|until| *until <= self.from)
    }
}
