//! Keeps one window's state equal to the rows in the store.
//!
//! One task makes all of the window's reads, in turn, so an older value of a row never replaces a newer one.

use tokio::sync::watch;

use super::feed::Dirty;
use super::reader::{MAX_WINDOW_KEYS, ReadPass, Reader};
use super::window_state::{Edit, Gaps, WindowState};
use crate::service::budget::{Reservation, Resource};
use crate::service::problem::Problem;

/// Up to this many changed rows are always read one by one. If more have changed, and they are a large share of the
/// window, the whole window is scanned instead.
const ALWAYS_BY_KEY: usize = 16;

pub(super) struct Window {
    reader: Reader,
    state: watch::Sender<WindowState>,
    /// An upper bound on the number of stored keys that the window covers. Each scan makes it exact.
    covered: usize,
    reserved: Reservation,
}

impl Window {
    pub(super) fn new(reader: Reader, state: watch::Sender<WindowState>) -> Self {
        Self { reserved: reader.account.reservation(Resource::Windows), reader, state, covered: 0 }
    }

    /// Reads the window, and then follows its changes. It returns only with an error.
    pub(super) async fn run(&mut self) -> Result<std::convert::Infallible, Problem> {
        let watcher = self.reader.feed.watch(self.reader.spec.ranges.clone());
        let read = self.reader.read_all(&mut ReadPass::after(&Dirty::default())).await?;
        let state = WindowState::of(read.rows, read.gaps);
        self.covered = read.covered;
        // A new window leaves room for the open ones to grow.
        self.reserved.resize_with_room_to_double(state.memory_bytes())?;
        drop(read.permits);
        self.state.send_replace(state);
        loop {
            watcher.until_dirty().await;
            let dirty = watcher.take();
            match self.edits_by_key(&dirty).await? {
                Some(edits) => self.state.send_if_modified(|state| state.apply(edits)),
                None => {
                    let (edits, gaps) = self.edits_from_a_scan(&dirty).await?;
                    self.state.send_if_modified(|state| state.apply_with_gaps(edits, gaps, &dirty.keys))
                }
            };
            let memory_bytes = self.state.borrow().memory_bytes();
            self.reserved.resize(memory_bytes)?;
        }
    }

    /// Reads the changed rows one by one. Returns `None` if the whole window must be scanned instead. That is so if a
    /// scan is cheaper, if not all changed keys are known, if a row enters or leaves a window that already has its
    /// `first` rows, if a row becomes or ceases to be a gap, or if a limit may have been exceeded.
    async fn edits_by_key(&mut self, dirty: &Dirty) -> Result<Option<Vec<Edit>>, Problem> {
        let first = self.reader.spec.first.unwrap_or(usize::MAX);
        let (is_full, last, mut rows, mut bytes) = {
            let state = self.state.borrow();
            (state.rows.len() >= first, state.rows.keys().next_back().cloned(), state.rows.len(), state.bytes)
        };
        let inside: Vec<_> = dirty.keys.iter().filter(|(key, _)| !is_full || Some(*key) <= last.as_ref()).collect();
        if dirty.is_partial || inside.len() > ALWAYS_BY_KEY.max(self.covered / 8) {
            return Ok(None);
        }
        let (mut edits, mut pass) = (Vec::new(), ReadPass::after(dirty));
        for (key, cause) in inside {
            let row = self.reader.read_row(key, &mut pass).await?;
            if row.is_err() != self.state.borrow().gaps.contains_key(key) {
                return Ok(None);
            }
            let row = row.ok().flatten();
            let old = self.state.borrow().rows.get(key).map(|old| old.bytes());
            if old.is_none() {
                (self.covered, rows) = (self.covered + 1, rows + usize::from(row.is_some()));
            }
            bytes = bytes + row.as_ref().map_or(0, |row| row.bytes()) - old.unwrap_or(0);
            if (is_full && old.is_some() != row.is_some())
                || rows > first
                || self.covered > MAX_WINDOW_KEYS
                || bytes > self.reader.account.limits().window_bytes
            {
                return Ok(None);
            }
            edits.push((key.clone(), row, Some(*cause)));
        }
        Ok(Some(edits))
    }

    async fn edits_from_a_scan(&mut self, dirty: &Dirty) -> Result<(Vec<Edit>, Gaps), Problem> {
        let read = self.reader.read_all(&mut ReadPass::after(dirty)).await?;
        self.covered = read.covered;
        let state = self.state.borrow();
        let gone: Vec<_> =
            state.rows.keys().filter(|key| !read.rows.contains_key(*key)).map(|key| (key.clone(), None)).collect();
        let changed = read
            .rows
            .into_iter()
            .filter(|(key, row)| state.rows.get(key) != Some(row) || dirty.keys.contains_key(key))
            .map(|(key, row)| (key, Some(row)));
        let edits = gone.into_iter().chain(changed).map(|(key, row)| {
            let cause = dirty.keys.get(&key).copied();
            (key, row, cause)
        });
        Ok((edits.collect(), read.gaps))
    }
}
