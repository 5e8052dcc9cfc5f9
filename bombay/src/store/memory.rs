//! The store that keeps everything in memory. One mutex guards all of its data, which makes each commit atomic.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::future::ready;

use bombay_runtime::platform::{BoxFuture, Mutex, Shared};
use tokio::sync::watch;

use super::group::{Group, StoredData};
use super::port::{Commit, CommitError, Entry, Page, Pending, Port, Read, Record, Table, directed, table_key};
use crate::domain::key_range::{Direction, KeyRange};
use crate::{Error, Position, Version};

pub(crate) struct Memory {
    data: Mutex<Data>,
    head: watch::Sender<Position>,
}

#[derive(Clone, Default)]
struct Data {
    log: Vec<Record>,
    /// For each stream, the versions and positions of its events.
    streams: HashMap<Vec<u8>, Vec<(Version, Position)>>,
    /// The entries of all tables, by [`table_key`].
    cells: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Memory {
    pub(crate) fn new() -> Self {
        Self::with_data(Data::default())
    }

    fn with_data(data: Data) -> Self {
        Self { head: watch::Sender::new(data.head()), data: Mutex::new(data) }
    }

    pub(crate) fn copy(&self) -> Self {
        Self::with_data(self.data.lock().clone())
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn replace_with(&self, other: &Self) {
        *self.data.lock() = other.data.lock().clone();
        self.head.send_replace(*other.head.borrow());
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn last_position_up_to(&self, position: Position) -> Position {
        self.data.lock().log.iter().map(|record| record.position).rfind(|found| *found <= position).unwrap_or_default()
    }

    pub(crate) fn commit_now(&self, commit: Commit) -> Result<Position, CommitError> {
        let mut guard = self.data.lock();
        let data = &mut *guard;
        let mut group = Group::after(data.head());
        let head = group.add(commit, data)?;
        for record in group.records {
            if record.version != Version::ZERO {
                data.streams.entry(record.stream.clone()).or_default().push((record.version, record.position));
            }
            data.log.push(record);
        }
        data.purge(group.purged);
        for ((table, key), value) in group.writes {
            match value {
                Some(value) => data.cells.insert(table_key(table, &key), value),
                None => data.cells.remove(&table_key(table, &key)),
            };
        }
        self.head.send_if_modified(|known| std::mem::replace(known, head) != head);
        Ok(head)
    }
}

impl Data {
    fn purge(&mut self, records: Vec<Record>) {
        if records.is_empty() {
            return;
        }
        let purged: HashSet<_> = records.iter().map(|record| record.position).collect();
        self.log.retain(|record| !purged.contains(&record.position));
        for stream in HashSet::<_>::from_iter(records.into_iter().map(|record| record.stream)) {
            let mut positions = self.streams.remove(&stream).unwrap_or_default();
            positions.retain(|(_, position)| !purged.contains(position));
            self.streams.extend((!positions.is_empty()).then_some((stream, positions)));
        }
    }

    fn index_after(&self, position: Position) -> usize {
        self.log.partition_point(|record| record.position <= position)
    }

    fn head(&self) -> Position {
        self.log.last().map_or(Position::ZERO, |record| record.position)
    }
}

impl StoredData for Data {
    fn ends_at(&self, stream: &[u8], version: Version) -> Result<bool, Error> {
        Ok(self.streams.get(stream).and_then(|events| events.last()).map_or(Version::ZERO, |last| last.0) == version)
    }

    fn cell(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.cells.get(&table_key(table, key)).cloned())
    }
}

fn page<'a>(records: impl Iterator<Item = &'a Record>, limit: usize) -> Pending<'static, Page<Record>> {
    Box::pin(ready(Page::fill(records.cloned().map(Ok), limit, |record| record.body.len())))
}

impl Read for Memory {
    fn stream<'a>(&'a self, stream: &'a [u8], after: Version, limit: usize) -> Pending<'a, Page<Record>> {
        let data = self.data.lock();
        let events =
            data.streams.get(stream).map_or(&[][..], |events| &events[events.partition_point(|it| it.0 <= after)..]);
        page(events.iter().map(|(_, position)| &data.log[data.index_after(position.previous())]), limit)
    }

    fn log(&self, after: Position, limit: usize) -> Pending<'_, Page<Record>> {
        let data = self.data.lock();
        page(data.log[data.index_after(after)..].iter(), limit)
    }

    fn stream_names<'a>(&'a self, prefix: &'a [u8], limit: usize) -> Pending<'a, Vec<Vec<u8>>> {
        let data = self.data.lock();
        let names: BTreeSet<_> = data.streams.keys().filter(|name| name.starts_with(prefix)).collect();
        Box::pin(ready(Ok(names.into_iter().take(limit).cloned().collect())))
    }

    fn get<'a>(&'a self, table: Table, key: &'a [u8]) -> Pending<'a, Option<Vec<u8>>> {
        Box::pin(ready(self.data.lock().cell(table, key)))
    }

    fn seek<'a>(
        &'a self,
        table: Table,
        range: &'a KeyRange,
        direction: Direction,
        limit: usize,
    ) -> Pending<'a, Page<Entry>> {
        let data = self.data.lock();
        let cells = (!range.is_empty()).then(|| data.cells.range(range.within(table)));
        let entries =
            directed(cells.into_iter().flatten(), direction).map(|(key, value)| Ok((key[1..].to_vec(), value.clone())));
        Box::pin(ready(Page::fill(entries, limit, |(_, value)| value.len())))
    }

    fn count<'a>(&'a self, table: Table, range: &'a KeyRange, limit: usize) -> Pending<'a, usize> {
        let count =
            if range.is_empty() { 0 } else { self.data.lock().cells.range(range.within(table)).take(limit).count() };
        Box::pin(ready(Ok(count)))
    }
}

impl Port for Memory {
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<Position, CommitError>> {
        Box::pin(async move { self.commit_now(commit) })
    }

    fn head(&self) -> watch::Receiver<Position> {
        self.head.subscribe()
    }

    fn freeze(&self) -> Pending<'_, Shared<dyn Read>> {
        Box::pin(async { Ok(Shared::new(self.copy()) as Shared<dyn Read>) })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(ready(()))
    }
}
