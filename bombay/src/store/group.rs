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

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::store::port::{Append, Note};

    /// A store in which the stream `old` ends at version 4, and the logical clock is at 7.
    #[derive(Default)]
    struct Stored {
        cells_read: Cell<usize>,
    }

    impl StoredData for Stored {
        fn ends_at(&self, stream: &[u8], version: Version) -> Result<bool, Error> {
            Ok(version.get() == if stream == b"old" { 4 } else { 0 })
        }

        fn cell(&self, _: Table, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
            self.cells_read.set(self.cells_read.get() + 1);
            Ok((key == CLOCK).then(|| codec::encode(&7_u64).unwrap()))
        }
    }

    /// Adds a commit that restores a record for each stream and version. Version zero makes a note.
    fn restore(group: &mut Group, records: &[(&str, u64)]) {
        let restored = records.iter().zip(group.head.get() + 1..).map(|(&(stream, version), position)| Record {
            position: Position::new(position),
            stream: stream.into(),
            version: Version::new(version),
            body: Vec::new(),
        });
        group.add(Commit { restored: restored.collect(), ..Commit::default() }, &Stored::default()).unwrap();
    }

    #[test]
    fn a_restored_stream_starts_late_only_if_its_very_first_event_is_above_version_1() {
        let mut group = Group::after(Position::ZERO);
        restore(&mut group, &[("whole", 1), ("purged", 0), ("purged", 3), ("purged", 4), ("whole", 2), ("old", 5)]);
        restore(&mut group, &[("whole", 3), ("purged", 5)]);
        assert_eq!(group.late_starts, [(b"purged".to_vec(), Version::new(3))]);
    }

    #[test]
    fn an_append_must_follow_the_events_that_its_group_restores() {
        let mut group = Group::after(Position::ZERO);
        restore(&mut group, &[("new", 1), ("new", 2), ("new", 0)]);
        let mut append_after = |version| {
            let append = Append { stream: b"new".into(), after: Version::new(version), bodies: vec![Vec::new()] };
            group.add(Commit { appends: vec![append], ..Commit::default() }, &Stored::default())
        };
        assert_eq!(append_after(0), Err(CommitError::Conflict));
        assert_eq!(append_after(2), Ok(Position::new(4)));
    }

    #[test]
    fn the_stored_clock_is_read_at_most_once_and_written_only_when_it_rises() {
        let (mut group, stored) = (Group::after(Position::ZERO), Stored::default());
        let mut reads_and_write = |clock| {
            group.add(Commit { clock, ..Commit::default() }, &stored).unwrap();
            let written = group.writes.values().flatten().next().map(|bytes| codec::decode::<u64>(bytes).unwrap());
            (stored.cells_read.get(), written)
        };
        assert_eq!(reads_and_write(0), (0, None));
        assert_eq!(reads_and_write(7), (1, None));
        assert_eq!(reads_and_write(9), (1, Some(9)));
        assert_eq!(reads_and_write(8), (1, Some(9)));
    }

    #[test]
    fn bodies_keys_and_values_all_count_towards_the_size_of_a_group() {
        let mut commit =
            Commit { notes: vec![Note { stream: b"s".into(), body: vec![0; 1_000] }], ..Commit::default() };
        commit.put(Table::Rows, vec![0; 20], vec![0; 300]);
        commit.delete(Table::Rows, vec![0; 4]);
        let mut group = Group::after(Position::ZERO);
        group.add(commit, &Stored::default()).unwrap();
        assert_eq!(group.bytes, 1_324);
    }
}
