//! Group commit for the memory store and the embedded one: checks each commit against the stored data and the commits
//! before it, gives its records their positions, and collects everything for one write.
//!
//! A commit that fails its checks leaves the group as it was, so one conflict fails one commit.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::port::{CLOCK, Commit, CommitError, Record, Table};
use crate::domain::codec;
use crate::{Error, Position, Version};

/// The data that was stored before the group began, against which commits are checked.
pub(super) trait StoredData {
    /// Whether `version` is the last version of `stream`. An empty stream ends at zero.
    fn ends_at(&self, stream: &[u8], version: Version) -> Result<bool, Error>;

    fn cell(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>, Error>;
}

pub(super) struct Group {
    /// The log's last position once the group is written.
    pub(super) head: Position,
    pub(super) records: Vec<Record>,
    pub(super) purged: Vec<Record>,
    /// The streams whose restored records begin above version 1, each with that version.
    pub(super) late_starts: Vec<(Vec<u8>, Version)>,
    pub(super) writes: BTreeMap<(Table, Vec<u8>), Option<Vec<u8>>>,
    pub(super) bytes: usize,
    /// The new last version of each stream that the group adds to.
    pub(super) versions: HashMap<Vec<u8>, Version>,
    /// The highest logical clock, in the store or in this group. It is `None` until a commit needs it.
    clock: Option<u64>,
}

impl Group {
    pub(super) fn after(head: Position) -> Self {
        let (records, purged, late_starts, writes, versions) = Default::default();
        Self { head, records, purged, late_starts, writes, bytes: 0, versions, clock: None }
    }

    /// Checks `commit`, adds it to the group, and returns the log's last position just after it.
    pub(super) fn add(&mut self, commit: Commit, stored: &impl StoredData) -> Result<Position, CommitError> {
        if let Some((position, _)) = commit.statements.first() {
            return Err(CommitError::Statement(*position, "the store is not PostgreSQL".into()));
        }
        if !self.preconditions_hold(&commit, stored).map_err(CommitError::Refused)? {
            return Err(CommitError::Conflict);
        }
        let late_starts = self.late_starts_in(&commit.restored, stored).map_err(CommitError::Refused)?;
        if commit.clock > 0 {
            self.raise_clock(commit.clock, stored).map_err(CommitError::Refused)?;
        }
        for append in commit.appends {
            let mut version = append.after;
            for body in append.bodies {
                version = version.next();
                self.push(Record { position: self.head.next(), stream: append.stream.clone(), version, body });
            }
            self.versions.insert(append.stream, version);
        }
        for note in commit.notes {
            self.push(Record {
                position: self.head.next(),
                stream: note.stream,
                version: Version::ZERO,
                body: note.body,
            });
        }
        for record in commit.restored {
            if record.version != Version::ZERO {
                self.versions.insert(record.stream.clone(), record.version);
            }
            self.push(record);
        }
        self.late_starts.extend(late_starts);
        self.purged.extend(commit.purged);
        for cell in commit.writes {
            self.bytes += cell.key.len() + cell.value.as_ref().map_or(0, Vec::len);
            self.writes.insert((cell.table, cell.key), cell.value);
        }
        Ok(self.head)
    }

    fn late_starts_in(&self, restored: &[Record], stored: &impl StoredData) -> Result<Vec<(Vec<u8>, Version)>, Error> {
        let (mut seen, mut starts) = (HashSet::new(), Vec::new());
        for Record { stream, version, .. } in restored.iter().filter(|record| record.version != Version::ZERO) {
            let is_first = seen.insert(stream) && !self.versions.contains_key(stream);
            if is_first && version.get() > 1 && stored.ends_at(stream, Version::ZERO)? {
                starts.push((stream.clone(), *version));
            }
        }
        Ok(starts)
    }

    fn raise_clock(&mut self, clock: u64, stored: &impl StoredData) -> Result<(), Error> {
        let known = match self.clock {
            Some(known) => known,
            None => stored.cell(Table::Marks, CLOCK)?.map_or(Ok(0), |bytes| codec::decode(&bytes))?,
        };
        if clock > known {
            self.writes.insert((Table::Marks, CLOCK.to_vec()), Some(codec::encode(&clock)?));
        }
        self.clock = Some(known.max(clock));
        Ok(())
    }

    fn push(&mut self, record: Record) {
        self.head = record.position;
        self.bytes += record.body.len();
        self.records.push(record);
    }

    /// Whether the table entries and streams are as `commit` expects, and the records that it imports come after the
    /// end of the log.
    fn preconditions_hold(&self, commit: &Commit, stored: &impl StoredData) -> Result<bool, Error> {
        if commit.restored.first().is_some_and(|first| first.position <= self.head) {
            return Ok(false);
        }
        for cell in &commit.expects {
            let holds = match self.writes.get(&(cell.table, cell.key.clone())) {
                Some(value) => *value == cell.value,
                None => stored.cell(cell.table, &cell.key)? == cell.value,
            };
            if !holds {
                return Ok(false);
            }
        }
        // One commit may append to the same stream twice, and its second append must then follow its first.
        let mut appended = BTreeMap::new();
        for append in &commit.appends {
            let follows = match appended.get(&append.stream).or_else(|| self.versions.get(&append.stream)) {
                Some(version) => *version == append.after,
                None => stored.ends_at(&append.stream, append.after)?,
            };
            if !follows {
                return Ok(false);
            }
            appended.insert(&append.stream, Version::new(append.after.get() + append.bodies.len() as u64));
        }
        Ok(true)
    }
}
