//! How records and tables are laid out in fjall's keyspaces.
//!
//! fjall panics on an empty key and on a very long one, so neither is ever passed to it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use fjall::config::{FilterPolicy, PartitioningPolicy, PinningPolicy};
use fjall::{Keyspace, KeyspaceCreateOptions, OwnedWriteBatch, PersistMode, Slice};

use super::store_error;
use crate::store::group::Group;
use crate::store::port::{Record, Table};
use crate::{Error, Position, Version};

// Small memtables, a short journal and partitioned filters keep memory flat and reopening quick.
const MEMTABLE_BYTES: u64 = 8 << 20;
const JOURNAL_BYTES: u64 = 64 << 20;
const CACHE_BYTES: u64 = 32 << 20;

#[derive(Clone)]
pub(super) struct Database {
    /// The records by position. A value is the version, the length of the stream name, that name, and the body.
    pub(super) log: Keyspace,
    /// An index of the events: the key is a stream name and a version, and the value is the event's position.
    pub(super) streams: Keyspace,
    /// The first version of each stream that a purge has left without its version 1.
    pub(super) starts: Keyspace,
    claims: Keyspace,
    due: Keyspace,
    indexes: Keyspace,
    /// All tables that have no keyspace of their own.
    tables: Keyspace,
    pub(super) fjall: fjall::Database,
    pub(super) path: Arc<Path>,
}

pub(super) fn fjall_error(cause: fjall::Error) -> Error {
    match cause {
        fjall::Error::Io(cause) => store_error(cause),
        cause => store_error(cause),
    }
}

impl Database {
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let builder = fjall::Database::builder(path).cache_size(CACHE_BYTES).max_journaling_size(JOURNAL_BYTES);
        let fjall = builder.max_cached_files(Some(crate::descriptors::for_store())).open().map_err(fjall_error)?;
        let options = || {
            KeyspaceCreateOptions::default()
                .max_memtable_size(MEMTABLE_BYTES)
                .filter_block_partitioning_policy(PartitioningPolicy::new([false, true]))
                .index_block_partitioning_policy(PartitioningPolicy::new([false, true]))
                .filter_block_pinning_policy(PinningPolicy::new([true, false]))
        };
        // A Bloom filter does not help a scan.
        let for_scans = || options().filter_policy(FilterPolicy::disabled());
        let keyspace = |name| fjall.keyspace(name, options).map_err(fjall_error);
        Ok(Self {
            log: keyspace("log")?,
            streams: keyspace("streams")?,
            starts: keyspace("starts")?,
            claims: keyspace("claims")?,
            due: keyspace("due")?,
            indexes: fjall.keyspace("indexes", for_scans).map_err(fjall_error)?,
            tables: keyspace("tables")?,
            fjall,
            path: path.into(),
        })
    }

    /// Idempotency records and due entries are written and deleted often, so each has a keyspace that is compacted
    /// apart from the rest. So have index entries, which would otherwise push the rows out of memory.
    pub(super) fn keyspace(&self, table: Table) -> &Keyspace {
        match table {
            Table::Claims => &self.claims,
            Table::Due => &self.due,
            Table::Indexes => &self.indexes,
            _ => &self.tables,
        }
    }

    /// Writes the group, and returns once it is on disk. The sync is part of fjall's batch, because committing the
    /// batch and then calling `persist` would let unsynced data be read in between.
    pub(super) fn write(&self, group: &Group) -> Result<(), Error> {
        let batch = OwnedWriteBatch::with_capacity(self.fjall.clone(), 2 * group.records.len() + group.writes.len());
        let mut batch = batch.durability(Some(PersistMode::SyncData));
        // fjall copies each key and value, so one buffer serves to put them all together.
        let mut buffer = Vec::new();
        let mut joined = |parts: &[&[u8]]| {
            buffer.clear();
            parts.iter().for_each(|part| buffer.extend_from_slice(part));
            Slice::from(&buffer[..])
        };
        for record in &group.records {
            let (position, version) = (record.position.get().to_be_bytes(), record.version.get().to_be_bytes());
            let length = (record.stream.len() as u16).to_be_bytes();
            batch.insert(&self.log, position, joined(&[&version, &length, &record.stream, &record.body]));
            if record.version != Version::ZERO {
                batch.insert(&self.streams, joined(&[&record.stream, &version]), position);
            }
        }
        for record in &group.purged {
            batch.remove(&self.log, record.position.get().to_be_bytes());
            if record.version != Version::ZERO {
                batch.remove(&self.streams, stream_key(&record.stream, record.version));
            }
        }
        for (stream, start) in self.starts_after(group)? {
            match start {
                Some(version) => batch.insert(&self.starts, stream, version.get().to_be_bytes()),
                None => batch.remove(&self.starts, stream),
            }
        }
        for ((table, key), value) in &group.writes {
            let (keyspace, key) = (self.keyspace(*table), joined(&[&[*table as u8], key]));
            match value {
                Some(value) => batch.insert(keyspace, key, &value[..]),
                None => batch.remove(keyspace, key),
            }
        }
        batch.commit().map_err(fjall_error)
    }

    /// The streams whose first version `group` changes, each with the new one unless nothing is left of it.
    fn starts_after<'a>(&self, group: &'a Group) -> Result<BTreeMap<&'a [u8], Option<Version>>, Error> {
        let mut starts: BTreeMap<_, _> =
            group.late_starts.iter().map(|(stream, first)| (&stream[..], Some(*first))).collect();
        let mut purged = BTreeMap::new();
        for record in group.purged.iter().filter(|record| record.version != Version::ZERO) {
            purged
                .entry(&record.stream[..])
                .and_modify(|last| *last = record.version.max(*last))
                .or_insert(record.version);
        }
        for (stream, last) in purged {
            let has = |version| self.streams.contains_key(stream_key(stream, version)).map_err(fjall_error);
            // Two purges may race, and the later one then deletes what has gone already.
            if has(last)? {
                let is_appended = group.versions.get(stream).is_some_and(|end| *end > last);
                starts.insert(stream, (is_appended || has(last.next())?).then(|| last.next()));
            }
        }
        Ok(starts)
    }

    pub(super) fn keyspaces(&self) -> [&Keyspace; 7] {
        [&self.log, &self.streams, &self.starts, &self.claims, &self.due, &self.indexes, &self.tables]
    }
}

pub(super) fn stream_key(stream: &[u8], version: Version) -> Vec<u8> {
    [stream, &version.get().to_be_bytes()].concat()
}

pub(super) fn position(key: &[u8]) -> Result<Position, Error> {
    let number = key.try_into().map_err(|_| store_error("a position in the log is damaged"))?;
    Ok(Position::new(u64::from_be_bytes(number)))
}

pub(super) fn record(key: &[u8], value: &[u8]) -> Result<Record, Error> {
    let position = position(key)?;
    let parts = || {
        let (version, rest) = value.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let (stream, body) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
        let version = Version::new(u64::from_be_bytes(*version));
        Some(Record { position, stream: stream.to_vec(), version, body: body.to_vec() })
    };
    parts().ok_or_else(|| store_error(format_args!("the record at position {position} is damaged")))
}
