//! A window's rendered rows and its latest changes. Pure state.
//!
//! A session keeps only the version that it has reached, so a slow one holds no backlog.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::Position;
use crate::service::problem::Problem;

/// A session that is behind by more keys gets a fresh Reset.
pub(super) const MAX_CHANGES: usize = 1_024;
/// About what the maps take for a row, beside its text.
const ROW_OVERHEAD: usize = 256;

#[derive(Debug, PartialEq)]
pub(in crate::service) struct Row {
    pub(in crate::service) key: String,
    /// As text, which is several times smaller than a tree.
    pub(in crate::service) json: Box<str>,
    /// A hash of the stored row, which tells a second cause of this state from a change that does not show.
    pub(super) stored_hash: u64,
}

impl Row {
    pub(in crate::service) fn bytes(&self) -> usize {
        self.key.len() + self.json.len()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::service) enum Change {
    Reset(Vec<Arc<Row>>),
    Upsert(Arc<Row>, Option<Position>),
    Remove(String, Option<Position>),
}

/// A key's new row, or its absence, and the event behind that.
pub(super) type Edit = (Vec<u8>, Option<Arc<Row>>, Option<Position>);

#[derive(Default)]
pub(in crate::service) struct WindowState {
    pub(super) rows: BTreeMap<Vec<u8>, Arc<Row>>,
    pub(super) bytes: usize,
    failure: Option<Problem>,
    /// Zero until the rows are first read.
    version: u64,
    /// Changes up to this version are forgotten.
    floor: u64,
    /// Only the last change of each key.
    changes: BTreeMap<u64, (Vec<u8>, Change)>,
    versions: HashMap<Vec<u8>, u64>,
}

impl WindowState {
    pub(super) fn of(rows: BTreeMap<Vec<u8>, Arc<Row>>) -> Self {
        Self { bytes: rows.values().map(|row| row.bytes()).sum(), rows, version: 1, floor: 1, ..Self::default() }
    }

    pub(super) fn failed(problem: Problem) -> Self {
        Self { failure: Some(problem), ..Self::default() }
    }

    /// Roughly its memory.
    pub(super) fn memory_bytes(&self) -> usize {
        self.bytes + (self.rows.len() + self.changes.len()) * ROW_OVERHEAD
    }

    /// Returns whether anything changed. Removals go first, so that a client never holds more than its window.
    pub(super) fn apply(&mut self, mut edits: Vec<Edit>) -> bool {
        let before = self.version;
        edits.sort_by_key(|(_, row, cause)| (row.is_some(), *cause));
        for (key, row, cause) in edits {
            let old = match &row {
                Some(row) => self.rows.insert(key.clone(), row.clone()),
                None => self.rows.remove(&key),
            };
            self.bytes = self.bytes + row.as_deref().map_or(0, Row::bytes) - old.as_deref().map_or(0, Row::bytes);
            match (old, row) {
                (Some(old), Some(row))
                    if old.json == row.json
                        && !(old.stored_hash == row.stored_hash && self.was_read_ahead(&key, cause)) => {}
                (_, Some(row)) => self.record(key, Change::Upsert(row, cause)),
                (Some(old), None) => self.record(key, Change::Remove(old.key.clone(), cause)),
                _ => {}
            }
        }
        self.version != before
    }

    /// A row is read after its change is heard of, so it may have been sent already, with the cause before.
    fn was_read_ahead(&self, key: &[u8], cause: Option<Position>) -> bool {
        let last = self.versions.get(key).and_then(|version| self.changes.get(version));
        matches!(last, Some((_, Change::Upsert(_, sent))) if *sent < cause)
    }

    fn record(&mut self, key: Vec<u8>, change: Change) {
        self.version += 1;
        if let Some(earlier) = self.versions.insert(key.clone(), self.version) {
            self.changes.remove(&earlier);
        }
        self.changes.insert(self.version, (key, change));
        if self.changes.len() > MAX_CHANGES
            && let Some((version, (key, _))) = self.changes.pop_first()
        {
            self.versions.remove(&key);
            self.floor = version;
        }
    }

    /// What follows for a session that has reached `seen`, which starts at zero.
    pub(super) fn next(&self, seen: &mut u64) -> Result<Option<Change>, Problem> {
        self.failure.clone().map_or(Ok(()), Err)?;
        if *seen < self.floor {
            *seen = self.version;
            return Ok(Some(Change::Reset(self.rows.values().cloned().collect())));
        }
        let Some((version, (_, change))) = self.changes.range(*seen + 1..).next() else { return Ok(None) };
        *seen = *version;
        Ok(Some(change.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(key: usize, value: u64) -> Arc<Row> {
        Arc::new(Row { key: key.to_string(), json: value.to_string().into(), stored_hash: value })
    }

    fn set(key: usize, value: u64) -> Edit {
        (key.to_be_bytes().into(), Some(row(key, value)), Some(Position::new(value)))
    }

    #[test]
    fn s04_a_row_that_was_read_ahead_of_its_cause_gets_that_cause_and_a_hidden_change_sends_nothing() {
        let (mut state, later) = (WindowState::of(BTreeMap::new()), Some(Position::new(9)));
        state.apply(vec![set(1, 5)]);
        assert!(state.apply(vec![(set(1, 5).0, Some(row(1, 5)), later)]));
        assert_eq!(state.next(&mut 1).unwrap(), Some(Change::Upsert(row(1, 5), later)));
        let hidden = Row { key: "1".into(), json: "5".into(), stored_hash: 6 };
        assert!(!state.apply(vec![(set(1, 5).0, Some(hidden.into()), Some(Position::new(10)))]));
    }

    #[test]
    fn s04_changes_to_one_key_coalesce_and_carry_the_last_cause() {
        let (mut state, mut seen) = (WindowState::of(BTreeMap::new()), 0);
        assert_eq!(state.next(&mut seen).unwrap(), Some(Change::Reset(vec![])));
        (1..5_000).for_each(|value| assert!(state.apply(vec![set(1, value)])));
        assert!(!state.apply(vec![set(1, 4_999)]));
        assert_eq!(state.next(&mut seen).unwrap(), Some(Change::Upsert(row(1, 4_999), Some(Position::new(4_999)))));
        assert_eq!(state.next(&mut seen).unwrap(), None);
    }

    #[test]
    fn s04_a_session_gets_a_reset_only_once_it_is_too_far_behind_and_no_backlog_grows() {
        let mut state = WindowState::of(BTreeMap::new());
        state.apply((0..MAX_CHANGES).map(|key| set(key, 1)).collect());
        assert!(matches!(state.next(&mut 1).unwrap(), Some(Change::Upsert(..))));
        state.apply(vec![set(MAX_CHANGES, 1)]);
        assert!(matches!(state.next(&mut 1).unwrap(), Some(Change::Reset(rows)) if rows.len() == MAX_CHANGES + 1));

        state.apply((0..=MAX_CHANGES).map(|key| (key.to_be_bytes().into(), None, None)).collect());
        assert_eq!((state.changes.len(), state.versions.len(), state.bytes), (MAX_CHANGES, MAX_CHANGES, 0));
    }
}
