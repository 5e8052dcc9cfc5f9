//! A window's rendered rows and its latest changes, as a data structure with no I/O.
//!
//! A session keeps only the version that it has reached, so a slow client builds up no backlog.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::rows::{Gap, Gaps, Page, ROW_OVERHEAD, Row, Rows, Summary};
use crate::Position;
use crate::service::problem::Problem;

/// The most keys whose last change is kept. A session that has missed older changes gets a [`Change::Reset`].
pub(super) const MAX_CHANGES: usize = 1_024;
/// Roughly the most memory that a gap takes, with its key and cause.
const GAP_BYTES: usize = 2_048;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::service) enum Change {
    Reset(Page),
    Upsert(Arc<Row>, Option<Position>),
    Remove(String, Option<Position>),
    /// The row is removed because it cannot be shown.
    Unshowable(String, Option<Position>, Arc<Gap>),
    /// Only the summary has changed.
    Summary,
}

/// A key, its new row or `None` if it has gone, and the position of the event that changed it.
pub(super) type Edit = (Vec<u8>, Option<Arc<Row>>, Option<Position>);

#[derive(Default)]
pub(in crate::service) struct WindowState {
    pub(super) rows: Rows,
    pub(super) gaps: Gaps,
    pub(super) summary: Arc<Summary>,
    pub(super) bytes: usize,
    failure: Option<Problem>,
    /// Rises by one with each change. It is zero until the rows are first read.
    version: u64,
    /// Changes up to this version are no longer kept, so a session at a lower version needs a [`Change::Reset`].
    floor: u64,
    /// The last change of each key, by the version at which it was made. `versions` maps each key to that version.
    changes: BTreeMap<u64, (Vec<u8>, Change)>,
    versions: HashMap<Vec<u8>, u64>,
}

impl WindowState {
    pub(super) fn of(rows: Rows, gaps: Gaps, summary: Summary) -> Self {
        let bytes = rows.values().map(|row| row.bytes()).sum();
        Self { bytes, rows, gaps, summary: summary.into(), version: 1, floor: 1, ..Self::default() }
    }

    pub(super) fn failed(problem: Problem) -> Self {
        Self { failure: Some(problem), ..Self::default() }
    }

    /// An estimate of the memory that this state takes.
    pub(super) fn memory_bytes(&self) -> usize {
        self.bytes + (self.rows.len() + self.changes.len()) * ROW_OVERHEAD + self.gaps.len() * GAP_BYTES
    }

    /// Applies the edits, and returns whether anything changed. Removals are applied first, so that a client never
    /// holds more rows than it asked for.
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
                    if old.looks_like(&row) && !(old.is_same_as_stored(&row) && self.was_read_ahead(&key, cause)) => {}
                (_, Some(row)) => self.record(key, Change::Upsert(row, cause)),
                (Some(old), None) => self.record(key, Change::Remove(old.key.clone(), cause)),
                _ => {}
            }
        }
        self.version != before
    }

    /// As [`apply`](Self::apply), after a scan that has also found the window's `gaps`. Sessions are told of each new one.
    pub(super) fn apply_with_gaps(
        &mut self,
        edits: Vec<Edit>,
        gaps: Gaps,
        causes: &BTreeMap<Vec<u8>, Position>,
    ) -> bool {
        let before = self.version;
        let new = gaps.iter().filter(|(key, _)| !self.gaps.contains_key(*key));
        let new: Vec<_> = new.map(|(key, gap)| (key.clone(), gap.clone(), self.rows.get(key).cloned())).collect();
        let mut is_reset = false;
        // The gaps come first, so that a client never holds more rows than it asked for.
        for (key, gap, shown) in new {
            let name = match (&*gap, shown) {
                (Gap::Named { key, .. }, _) => key.clone(),
                (Gap::Anonymous, Some(shown)) => shown.key.clone(),
                (Gap::Anonymous, None) => {
                    is_reset = true;
                    continue;
                }
            };
            self.bytes -= self.rows.remove(&key).map_or(0, |row| row.bytes());
            let change = Change::Unshowable(name, causes.get(&key).copied(), gap);
            self.record(key, change);
        }
        self.gaps = gaps;
        self.apply(edits);
        if is_reset {
            self.reset();
        }
        self.version != before
    }

    /// Makes each session's next change a [`Change::Reset`].
    pub(super) fn reset(&mut self) {
        self.version += 1;
        self.floor = self.version;
    }

    /// Sets the summary, and returns whether it is another than before.
    pub(super) fn summarize(&mut self, summary: &Summary) -> bool {
        (*self.summary != *summary).then(|| self.summary = Arc::new(summary.clone())).is_some()
    }

    /// Whether the row was last sent with a cause (the position of the event that changed it) earlier than `cause`.
    ///
    /// A row is read some time after its change is reported, so the value that was sent may already have included the
    /// event at `cause`. The row is then sent again, although it is unchanged, so that the client learns that position.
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
            self.floor = self.floor.max(version);
        }
    }

    /// Returns the next change for a session that has reached the version `seen`, and advances `seen`. A new session
    /// starts at zero.
    pub(super) fn next(&self, seen: &mut u64) -> Result<Option<Change>, Problem> {
        self.failure.clone().map_or(Ok(()), Err)?;
        if *seen < self.floor {
            *seen = self.version;
            return Ok(Some(Change::Reset(Page::of(&self.rows, &self.gaps, Summary::clone(&self.summary)))));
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
        Arc::new(Row { key: key.to_string(), json: value.to_string().into(), stored_hash: value, ..Row::default() })
    }

    fn set(key: usize, value: u64) -> Edit {
        (key.to_be_bytes().into(), Some(row(key, value)), Some(Position::new(value)))
    }

    #[test]
    fn s04_a_row_that_was_read_ahead_of_its_cause_gets_that_cause_and_a_hidden_change_sends_nothing() {
        let (mut state, later) =
            (WindowState::of(Rows::new(), Gaps::new(), Summary::default()), Some(Position::new(9)));
        state.apply(vec![set(1, 5)]);
        assert!(state.apply(vec![(set(1, 5).0, Some(row(1, 5)), later)]));
        assert_eq!(state.next(&mut 1).unwrap(), Some(Change::Upsert(row(1, 5), later)));
        let hidden = Row { key: "1".into(), json: "5".into(), stored_hash: 6, ..Row::default() };
        assert!(!state.apply(vec![(set(1, 5).0, Some(hidden.into()), Some(Position::new(10)))]));
    }

    #[test]
    fn s04_changes_to_one_key_coalesce_and_carry_the_last_cause() {
        let (mut state, mut seen) = (WindowState::of(Rows::new(), Gaps::new(), Summary::default()), 0);
        assert_eq!(state.next(&mut seen).unwrap(), Some(Change::Reset(Page::default())));
        (1..5_000).for_each(|value| assert!(state.apply(vec![set(1, value)])));
        assert!(!state.apply(vec![set(1, 4_999)]));
        assert_eq!(state.next(&mut seen).unwrap(), Some(Change::Upsert(row(1, 4_999), Some(Position::new(4_999)))));
        assert_eq!(state.next(&mut seen).unwrap(), None);
    }

    #[test]
    fn s04_a_session_gets_a_reset_only_once_it_is_too_far_behind_and_no_backlog_grows() {
        let mut state = WindowState::of(Rows::new(), Gaps::new(), Summary::default());
        state.apply((0..MAX_CHANGES).map(|key| set(key, 1)).collect());
        assert!(matches!(state.next(&mut 1).unwrap(), Some(Change::Upsert(..))));
        state.apply(vec![set(MAX_CHANGES, 1)]);
        assert!(matches!(state.next(&mut 1).unwrap(), Some(Change::Reset(page)) if page.rows.len() == MAX_CHANGES + 1));

        state.apply((0..=MAX_CHANGES).map(|key| (key.to_be_bytes().into(), None, None)).collect());
        assert_eq!((state.changes.len(), state.versions.len(), state.bytes), (MAX_CHANGES, MAX_CHANGES, 0));
    }
}
