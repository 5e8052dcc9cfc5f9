//! What a row must meet to be selected, in terms of its key and its indexed fields.

use alloc::vec::Vec;

use super::definition::RowFields;
use crate::domain::key_ranges::KeyRanges;

/// A row meets this if the field has a value in the set. A field with many values needs only one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Condition {
    /// The field's place among those that are indexed.
    pub(crate) field: usize,
    pub(crate) values: KeyRanges,
}

/// A row must meet all of these.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Conditions {
    pub(crate) keys: KeyRanges,
    pub(crate) fields: Vec<Condition>,
    /// The index in whose terms the conditions were stated, if any: its number, and how many of its parts they fix.
    pub(crate) index: Option<(usize, usize)>,
}

impl Conditions {
    pub(crate) fn on_keys(keys: KeyRanges) -> Self {
        Self { keys, fields: Vec::new(), index: None }
    }

    #[cfg(feature = "service")]
    pub(crate) fn are_met_by_all(&self) -> bool {
        self.keys.is_all() && self.fields.is_empty()
    }

    pub(crate) fn are_met_by(&self, key: &[u8], row: &dyn RowFields) -> bool {
        let is_met = |Condition { field, values }: &Condition| row.values(*field).iter().any(|it| values.contains(it));
        self.keys.contains(key) && self.fields.iter().all(is_met)
    }
}
