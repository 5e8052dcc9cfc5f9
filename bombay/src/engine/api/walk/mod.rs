//! Reads a projection's rows in the order of an index, or of their keys.
//!
//! A [`Scan`] says which entries are wanted, and a [`Walk`] reads them piece by piece. A row's *position* is its entry
//! without the parts that the scan has fixed. Rows are ordered by position, and a cursor is a position as text.

pub(crate) mod cursor;
pub(crate) mod scan;

use std::collections::VecDeque;

use bombay_runtime::platform::Shared;
use futures_util::future::try_join_all;

use self::scan::Scan;
use crate::Error;
use crate::domain::index::conditions::{Condition, Conditions};
use crate::domain::index::definition::{Field, IndexId, Kind, key_after};
use crate::domain::key_range::{Direction, KeyRange};
use crate::domain::key_ranges::KeyRanges;
use crate::domain::personal::keys::Keys;
use crate::domain::personal::stored::key_ids;
use crate::engine::consumer::projection::catalog::Catalog;
use crate::engine::tenant::databases::Site;
use crate::store::port::Table;

/// The most entries that one step reads.
const MAX_STEP: usize = 1_024;
/// The least that is asked of each of several lanes.
const MIN_PER_LANE: usize = 8;
/// How many rows are fetched by key at once: at first, and at most. In between it follows from [`FETCH_BYTES`].
const FETCHES: (usize, usize) = (16, 256);
/// What the rows that are fetched at once should take, if they are as large as those before.
const FETCH_BYTES: usize = 4 << 20;

/// One tenant's rows and entries of one projection.
#[derive(Clone)]
pub(crate) struct Tables {
    pub(crate) site: Site,
    pub(crate) catalog: Shared<Catalog>,
}

/// A row that a walk has come to.
pub(crate) struct Found {
    pub(crate) position: Vec<u8>,
    key_start: usize,
    /// It is empty until the row has been fetched.
    pub(crate) stored: Vec<u8>,
    /// Whether the row was read after its entry, and so may no longer belong at this position.
    pub(super) was_fetched: bool,
}

impl Found {
    /// A row at a `position` of this many parts. It is `None` if the position is damaged.
    pub(crate) fn at(position: Vec<u8>, parts: usize, stored: Vec<u8>) -> Option<Self> {
        let key_start = position.len() - key_after(parts, &position)?.len();
        Some(Self { position, key_start, was_fetched: stored.is_empty(), stored })
    }

    pub(crate) fn key(&self) -> &[u8] {
        &self.position[self.key_start..]
    }
}

impl AsRef<[u8]> for Found {
    fn as_ref(&self) -> &[u8] {
        &self.stored
    }
}

pub(crate) struct Walk {
    pub(crate) tables: Tables,
    table: Table,
    /// What the stored keys of each lane start with.
    lanes: Vec<Vec<u8>>,
    parts: usize,
    direction: Direction,
    /// Whether the copies of rows in the entries can be used. They may be old until the index is built.
    trusts_copies: bool,
    /// The positions that are still to be read, the next ones last.
    rest: Vec<KeyRange>,
    /// What has been read, and not yet handed out.
    pending: VecDeque<Found>,
    fetches: usize,
}

impl Tables {
    pub(super) fn new(site: Site, consumer: &str) -> Result<Self, Error> {
        let catalog = site.node.require_consumer(consumer)?.catalog.clone().ok_or(Error::NotFound)?;
        Ok(Self { site, catalog })
    }

    fn stored_key(&self, key: &[u8]) -> Vec<u8> {
        self.catalog.keys.stored(self.catalog.owner_for(&self.site.tenant), key)
    }

    pub(crate) async fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        self.site.context.store.get(Table::Rows, &self.stored_key(key)).await
    }

    /// The keys for the personal values of some rows.
    pub(crate) async fn keys(&self, rows: &[impl AsRef<[u8]> + Sync]) -> Result<Keys, Error> {
        let ids = key_ids(rows.iter().map(AsRef::as_ref));
        self.site.context.keyring.fetch(self.catalog.owner_for(&self.site.tenant), &ids).await
    }

    /// Restates the conditions on personal fields in terms of tokens, which is all that an index has of those.
    pub(crate) fn blind(&self, conditions: &mut Conditions) -> Result<(), Error> {
        for Condition { field, values } in &mut conditions.fields {
            let Field { name, kind, is_personal, .. } = self.catalog.layout.fields[*field];
            if !is_personal || values.is_all() {
                continue;
            }
            let keys = self.site.context.keyring.for_tokens(self.catalog.owner_for(&self.site.tenant))?;
            let tokens = KeyRanges::only(values.iter().filter_map(|range| keys.token(&range.from)));
            *values = match kind {
                // Those fields of a search that are not personal are still found by a word's beginning.
                Kind::Words => values.iter().chain(tokens.iter()).cloned().collect(),
                _ if values.listed().is_some() => tokens,
                _ => return Err(Error::Invalid(format!("`{name}` is personal, and so is found only by whole values"))),
            };
        }
        Ok(())
    }

    /// Begins to read those of the scan's entries that are `within` some positions.
    pub(crate) fn walk(&self, scan: &Scan, within: &KeyRanges, direction: Direction, is_built: bool) -> Walk {
        let (table, lanes) = self.lanes(scan);
        let mut rest: Vec<_> = scan.ranges.intersection(within).iter().filter(|_| !lanes.is_empty()).cloned().collect();
        if direction == Direction::Ascending {
            rest.reverse();
        }
        let (parts, trusts_copies) = (scan.order.len(), is_built || table == Table::Rows);
        let (tables, pending) = (self.clone(), VecDeque::new());
        Walk { tables, table, lanes, parts, direction, trusts_copies, rest, pending, fetches: FETCHES.0 }
    }

    /// How many entries the scan has, counted up to `limit`.
    pub(crate) async fn count(&self, scan: &Scan, limit: usize) -> Result<usize, Error> {
        let ((table, lanes), mut count) = (self.lanes(scan), 0);
        let ranges: Vec<_> = lanes.iter().flat_map(|lane| scan.ranges.iter().map(|range| range.under(lane))).collect();
        for range in &ranges {
            count += self.site.context.store.count(table, range, limit - count).await?;
            if count == limit {
                break;
            }
        }
        Ok(count)
    }

    fn lanes(&self, scan: &Scan) -> (Table, Vec<Vec<u8>>) {
        match scan.index {
            IndexId::ROWS => (Table::Rows, vec![self.stored_key(&[])]),
            _ => (Table::Indexes, scan.lanes.iter().map(|lane| self.stored_key(lane)).collect()),
        }
    }
}

impl Walk {
    /// Goes through `rows` in place of whatever was left.
    #[cfg(feature = "service")]
    pub(crate) fn go_through(&mut self, rows: Vec<Found>) {
        (self.rest, self.pending) = (Vec::new(), rows.into());
    }

    pub(crate) fn is_done(&self) -> bool {
        self.rest.is_empty() && self.pending.is_empty()
    }

    /// The next rows, at most `wanted`. There may be none although more follow.
    pub(crate) async fn next(&mut self, wanted: usize) -> Result<Vec<Found>, Error> {
        let wanted = wanted.clamp(1, MAX_STEP);
        if self.pending.is_empty() {
            self.read_entries(wanted).await?;
        }
        let mut lacking = 0;
        let fits = |found: &&Found| {
            lacking += usize::from(found.stored.is_empty());
            lacking <= self.fetches
        };
        let count = self.pending.iter().take(wanted).take_while(fits).count();
        let mut rows: Vec<_> = self.pending.drain(..count).collect();
        if lacking > 0 {
            self.fetch(&mut rows).await?;
        }
        Ok(rows)
    }

    /// Reads the next entries of all lanes, and keeps those before which no lane can have another.
    async fn read_entries(&mut self, wanted: usize) -> Result<(), Error> {
        let Some(range) = self.rest.pop() else { return Ok(()) };
        let (store, direction) = (&self.tables.site.context.store, self.direction);
        let limit = (2 * wanted / self.lanes.len()).max(MIN_PER_LANE).min(wanted);
        let ranges: Vec<_> = self.lanes.iter().map(|lane| range.under(lane)).collect();
        let pages = try_join_all(ranges.iter().map(|range| store.seek(self.table, range, direction, limit))).await?;

        let (mut entries, mut frontiers) = (Vec::new(), Vec::new());
        for (lane, page) in self.lanes.iter().zip(pages) {
            frontiers.extend(page.items.last().filter(|_| page.more).map(|(last, _)| last[lane.len()..].to_vec()));
            entries.extend(page.items.into_iter().filter_map(|(mut position, copy)| {
                position.drain(..lane.len());
                Found::at(position, self.parts, if self.trusts_copies { copy } else { Vec::new() })
            }));
        }
        if self.lanes.len() > 1 {
            entries.sort_by(|a, b| direction.compare(&a.position, &b.position));
            entries.dedup_by(|a, b| a.position == b.position);
        }
        if let Some(frontier) = frontiers.into_iter().min_by(|a, b| direction.compare(a, b)) {
            entries.retain(|found| direction.compare(&found.position, &frontier).is_le());
            self.rest.extend(KeyRanges::from(range).intersection(&direction.past(&frontier).into()).iter().cloned());
        }
        self.pending = entries.into();
        Ok(())
    }

    /// Fetches those of `rows` whose entries had no copy, and drops any that has gone since.
    async fn fetch(&mut self, rows: &mut Vec<Found>) -> Result<(), Error> {
        let mut lacking: Vec<_> = rows.iter_mut().filter(|found| found.stored.is_empty()).collect();
        let fetches: Vec<_> = lacking.iter().map(|found| self.tables.get(found.key())).collect();
        let fetched = try_join_all(fetches).await?;
        let largest = fetched.iter().flatten().map(Vec::len).max().unwrap_or(1);
        self.fetches = (FETCH_BYTES / largest).clamp(1, FETCHES.1);
        lacking.iter_mut().zip(fetched).for_each(|(found, stored)| found.stored = stored.unwrap_or_default());
        rows.retain(|found| !found.stored.is_empty());
        Ok(())
    }
}
