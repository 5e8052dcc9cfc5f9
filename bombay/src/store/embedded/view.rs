//! A consistent view of the embedded store, which reads from one fjall snapshot.
//!
//! A stream is read by looking up one version after another, not by a range scan. Bloom filters let a lookup skip most
//! levels of the LSM tree, while a scan has to open them all, and most streams are short or new.

use std::ops::Bound;

use fjall::{Guard, Readable, Snapshot};

use super::layout::{self, Database, fjall_error, stream_key};
use super::store_error;
use crate::domain::key_range::{Direction, KeyRange};
use crate::store::port::{Entry, Page, Record, Table, directed, table_key};
use crate::{Error, Position, Version};

/// The longest key that is passed to fjall in a lookup. Every stored key is shorter, and fjall panics only on a longer
/// one.
const MAX_LOOKUP_KEY_BYTES: usize = 32 << 10;

/// Shortens a key that is being looked up, so that fjall does not panic on it. The result of the lookup is the same:
/// the shortened key equals no stored key, and sorts among them as the whole key does.
fn truncate_key(key: &[u8]) -> &[u8] {
    &key[..key.len().min(MAX_LOOKUP_KEY_BYTES)]
}

pub(super) struct ReadView {
    snapshot: Snapshot,
    pub(super) database: Database,
}

impl ReadView {
    pub(super) fn of(database: &Database) -> Self {
        Self { snapshot: database.fjall.snapshot(), database: database.clone() }
    }

    pub(super) fn head(&self) -> Result<Position, Error> {
        match self.snapshot.last_key_value(&self.database.log) {
            Some(last) => layout::position(&last.key().map_err(fjall_error)?),
            None => Ok(Position::ZERO),
        }
    }

    pub(super) fn stream_page(&self, stream: &[u8], after: Version, limit: usize) -> Result<Page<Record>, Error> {
        let versions =
            std::iter::successors(Some(self.start_of(stream)?.max(after.next())), |version| Some(version.next()));
        let records = versions.map_while(|version| self.event(stream, version).transpose());
        Page::fill(records, limit, |record| record.body.len())
    }

    pub(super) fn stream_names(&self, prefix: &[u8], limit: usize) -> Result<Page<Vec<u8>>, Error> {
        let prefix = truncate_key(prefix);
        let (mut names, mut from) = (Vec::new(), prefix.to_vec());
        while names.len() < limit
            && let Some(guard) = self.snapshot.range(&self.database.streams, from.clone()..).next()
            && let key = guard.key().map_err(fjall_error)?
            && key.starts_with(prefix)
        {
            let name = &key[..key.len().saturating_sub(size_of::<u64>())];
            // A version's first two bytes are zero, so this steps over all of the stream's events.
            from = [name, &[0, 1]].concat().max(KeyRange::after(&key));
            names.extend(name.starts_with(prefix).then(|| name.to_vec()));
        }
        Ok(Page { more: names.len() == limit, items: names })
    }

    pub(super) fn log_page(&self, after: Position, limit: usize) -> Result<Page<Record>, Error> {
        let range = (Bound::Excluded(after.get().to_be_bytes()), Bound::Unbounded);
        let records = self.snapshot.range(&self.database.log, range).map(|guard| {
            let (key, value) = guard.into_inner().map_err(fjall_error)?;
            layout::record(&key, &value)
        });
        Page::fill(records, limit, |record| record.body.len())
    }

    pub(super) fn value(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let value = self.snapshot.get(self.database.keyspace(table), table_key(table, truncate_key(key)));
        Ok(value.map_err(fjall_error)?.map(|value| value.to_vec()))
    }

    fn cells(&self, table: Table, range: &KeyRange) -> impl DoubleEndedIterator<Item = Guard> {
        let range = KeyRange {
            from: truncate_key(&range.from).into(),
            until: range.until.as_deref().map(|key| truncate_key(key).into()),
        };
        let range =
            (!range.is_empty()).then(|| self.snapshot.range(self.database.keyspace(table), range.within(table)));
        range.into_iter().flatten()
    }

    /// An item for each key in the range.
    pub(super) fn keys(&self, table: Table, range: &KeyRange) -> impl Iterator<Item = Result<(), Error>> {
        self.cells(table, range).map(|guard| guard.key().map(drop).map_err(fjall_error))
    }

    pub(super) fn table_page(
        &self,
        table: Table,
        range: &KeyRange,
        direction: Direction,
        limit: usize,
    ) -> Result<Page<Entry>, Error> {
        let entries = directed(self.cells(table, range), direction).map(|guard| {
            let (key, value) = guard.into_inner().map_err(fjall_error)?;
            Ok((key[1..].to_vec(), value.to_vec()))
        });
        Page::fill(entries, limit, |(_, value)| value.len())
    }

    fn position_of(&self, stream: &[u8], version: Version) -> Result<Option<fjall::Slice>, Error> {
        self.snapshot.get(&self.database.streams, stream_key(truncate_key(stream), version)).map_err(fjall_error)
    }

    /// The first version of `stream`, if it has any.
    fn start_of(&self, stream: &[u8]) -> Result<Version, Error> {
        // fjall panics on an empty key.
        let stored = (!stream.is_empty()).then(|| self.snapshot.get(&self.database.starts, truncate_key(stream)));
        let stored = stored.transpose().map_err(fjall_error)?.flatten();
        Ok(Version::new(stored.and_then(|bytes| bytes.first_chunk().copied()).map_or(1, u64::from_be_bytes)))
    }

    fn event(&self, stream: &[u8], version: Version) -> Result<Option<Record>, Error> {
        let Some(position) = self.position_of(stream, version)? else { return Ok(None) };
        let value = self.snapshot.get(&self.database.log, &position).map_err(fjall_error)?;
        let value = value.ok_or_else(|| store_error("a stream names an event that is missing from the log"))?;
        layout::record(&position, &value).map(Some)
    }

    pub(super) fn ends_at(&self, stream: &[u8], version: Version) -> Result<bool, Error> {
        if version == Version::ZERO {
            return Ok(self.position_of(stream, self.start_of(stream)?)?.is_none());
        }
        Ok(self.position_of(stream, version)?.is_some() && self.position_of(stream, version.next())?.is_none())
    }
}
