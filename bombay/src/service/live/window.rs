//! Keeps one window's sheet equal to the store. All its reads are in one task, so no row goes back in time.

use tokio::sync::{OwnedSemaphorePermit, watch};

use super::feed::Dirty;
use super::reader::{CAPACITY, Reader, Round, WINDOW_BYTES};
use super::sheet::{Edit, Sheet};
use crate::service::problem::Problem;

/// A window opens only if all then hold no more than this. As much again is kept for open ones to grow into.
pub(super) const ADMITTED_BYTES: usize = 256 << 20;
/// Up to this many rows are always fetched one by one.
const FEW: usize = 16;

pub(super) struct Window {
    reader: Reader,
    sheet: watch::Sender<Sheet>,
    /// At least as many as the stored keys that it covers.
    covered: usize,
    held: Option<OwnedSemaphorePermit>,
}

impl Window {
    pub(super) fn new(reader: Reader, sheet: watch::Sender<Sheet>) -> Self {
        Self { reader, sheet, covered: 0, held: None }
    }

    /// Ends only when it fails.
    pub(super) async fn keep(&mut self) -> Result<std::convert::Infallible, Problem> {
        let interest = self.reader.feed.watch(self.reader.extent.ranges.clone());
        let read = self.reader.all(&mut Round::after(&Dirty::default())).await?;
        let sheet = Sheet::of(read.rows);
        self.covered = read.covered;
        if self.reader.budget.memory.available_permits() < ADMITTED_BYTES + sheet.weight() {
            return Err(Problem::busy("rows in live views"));
        }
        self.hold(sheet.weight())?;
        self.sheet.send_replace(sheet);
        loop {
            interest.until_dirty().await;
            let dirty = interest.take();
            let edits = match self.edits_in_place(&dirty).await? {
                Some(edits) => edits,
                None => self.edits_from_a_scan(&dirty).await?,
            };
            self.sheet.send_if_modified(|sheet| sheet.apply(edits));
            let weight = self.sheet.borrow().weight();
            self.hold(weight)?;
        }
    }

    /// `None` if a scan is cheaper, or the window's end may have moved.
    async fn edits_in_place(&mut self, dirty: &Dirty) -> Result<Option<Vec<Edit>>, Problem> {
        let first = self.reader.extent.first.unwrap_or(usize::MAX);
        let (is_full, last, mut rows, mut bytes) = {
            let sheet = self.sheet.borrow();
            (sheet.rows.len() >= first, sheet.rows.keys().next_back().cloned(), sheet.rows.len(), sheet.bytes)
        };
        let inside: Vec<_> = dirty.keys.iter().filter(|(key, _)| !is_full || Some(*key) <= last.as_ref()).collect();
        if dirty.is_partial || inside.len() > FEW.max(self.covered / 8) {
            return Ok(None);
        }
        let (mut edits, mut round) = (Vec::new(), Round::after(dirty));
        for (key, cause) in inside {
            let row = self.reader.one(key, &mut round).await?;
            let old = self.sheet.borrow().rows.get(key).map(|old| old.bytes());
            if old.is_none() {
                (self.covered, rows) = (self.covered + 1, rows + usize::from(row.is_some()));
            }
            bytes = bytes + row.as_ref().map_or(0, |row| row.bytes()) - old.unwrap_or(0);
            if (is_full && old.is_some() != row.is_some())
                || rows > first
                || self.covered > CAPACITY
                || bytes > WINDOW_BYTES
            {
                return Ok(None);
            }
            edits.push((key.clone(), row, Some(*cause)));
        }
        Ok(Some(edits))
    }

    async fn edits_from_a_scan(&mut self, dirty: &Dirty) -> Result<Vec<Edit>, Problem> {
        let read = self.reader.all(&mut Round::after(dirty)).await?;
        self.covered = read.covered;
        let sheet = self.sheet.borrow();
        let gone: Vec<_> =
            sheet.rows.keys().filter(|key| !read.rows.contains_key(*key)).map(|key| (key.clone(), None)).collect();
        let changed = read
            .rows
            .into_iter()
            .filter(|(key, row)| sheet.rows.get(key) != Some(row) || dirty.keys.contains_key(key))
            .map(|(key, row)| (key, Some(row)));
        let edits = gone.into_iter().chain(changed).map(|(key, row)| {
            let cause = dirty.keys.get(&key).copied();
            (key, row, cause)
        });
        Ok(edits.collect())
    }

    fn hold(&mut self, bytes: usize) -> Result<(), Problem> {
        let held = self.held.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let more = u32::try_from(bytes.saturating_sub(held)).unwrap_or(u32::MAX);
        let mut permit = self
            .reader
            .budget
            .memory
            .clone()
            .try_acquire_many_owned(more)
            .map_err(|_| Problem::busy("rows in live views"))?;
        self.held.take().into_iter().for_each(|held| permit.merge(held));
        self.held = permit.split(bytes);
        Ok(())
    }
}
