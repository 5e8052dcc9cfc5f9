//! Keeps one window's state equal to the rows in the store.
//!
//! One task makes all of the window's reads, in turn, so an older value of a row never replaces a newer one.

use std::collections::BTreeMap;
use std::convert::Infallible;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::examine::Verdict;
use super::pass::Pass;
use super::plan::Plan;
use super::reader::{Extent, Limit, Reader};
use super::rows::{Gaps, Rows, Summary};
use super::watchers::{Dirty, Interest, Watch, Watcher};
use super::window_state::{Edit, WindowState};
use crate::domain::index::definition::IndexId;
use crate::domain::key_ranges::KeyRanges;
use crate::engine::api::walk::scan::Scan;
use crate::service::budget::{Permits, Resource};
use crate::service::problem::Problem;

/// Up to this many changed rows are always read one by one. If more have changed, and they are a large share of the
/// window, the whole window is scanned instead.
const ALWAYS_BY_KEY: usize = 16;
/// After a count, the next one waits this many times as long as that took.
const COUNT_PAUSE: u32 = 10;

pub(super) struct Window {
    reader: Reader,
    plan: Plan,
    /// The indexes that were built when the plan was made.
    planned_with: Vec<IndexId>,
    state: watch::Sender<WindowState>,
    watcher: Watcher,
    watch: Option<Watch>,
    /// The total changes with rows that are far from the page, so it has a watcher of its own.
    uncounted: Watcher,
    counted: Option<Watch>,
    /// The watches on related rows, by the key of the row that shows them.
    related: BTreeMap<Vec<u8>, Vec<Watch>>,
    extent: Extent,
    summary: Summary,
    /// When the rows may next be counted.
    next_count: Instant,
}

impl Window {
    /// Reads the window, and then follows its changes. It returns only with an error.
    pub(super) async fn run(reader: Reader, state: watch::Sender<WindowState>) -> Result<Infallible, Problem> {
        let standing = reader.rows.standing().await;
        let (plan, planned_with, next_count) = (reader.plan(None, &standing)?, standing.built, Instant::now());
        let mut reserved = reader.account.reservation(Resource::Windows);
        let (watcher, watch, uncounted, counted, related, extent, summary) = Default::default();
        let mut window = Self {
            reader,
            plan,
            planned_with,
            state,
            watcher,
            watch,
            uncounted,
            counted,
            related,
            extent,
            summary,
            next_count,
        };
        window.begin_to_count().await?;
        let (rows, gaps, permits) = window.scan(Limit::Capacity, &Dirty::default()).await?;
        let first = WindowState::of(rows, gaps, window.summary.clone());
        // A new window leaves room for the open ones to grow.
        reserved.resize_with_room_to_double(first.memory_bytes())?;
        drop(permits);
        window.reader.confirm().await?;
        window.state.send_replace(first);
        if window.reader.is_list() && window.reader.rows.standing().await.built != window.planned_with {
            window.watcher.mark_all();
        }
        loop {
            let is_count_due = async {
                window.uncounted.until_dirty().await;
                sleep_until(window.next_count).await;
            };
            tokio::select! {
                () = window.watcher.until_dirty() => {}
                () = is_count_due => {}
            }
            let has_new_order = window.plan_again().await?;
            if window.uncounted.is_dirty() && Instant::now() >= window.next_count {
                window.count().await?;
            }
            window.update(has_new_order).await?;
            let memory_bytes = window.state.borrow().memory_bytes();
            reserved.resize(memory_bytes)?;
        }
    }

    /// Makes a new plan if an index has been built since the last. Returns whether the rows now have another order.
    async fn plan_again(&mut self) -> Result<bool, Problem> {
        if !self.reader.is_list() || self.planned_with.len() == self.reader.tables().catalog.ids.len() {
            return Ok(false);
        }
        let standing = self.reader.rows.standing().await;
        if standing.built.iter().all(|index| self.planned_with.contains(index)) {
            return Ok(false);
        }
        let old = std::mem::replace(&mut self.plan, self.reader.plan(None, &standing)?);
        self.planned_with = standing.built;
        self.watcher.mark_all();
        self.begin_to_count().await.map(|()| old.parts != self.plan.parts)
    }

    async fn begin_to_count(&mut self) -> Result<(), Problem> {
        if self.reader.spec.request.wants_total {
            self.counted = Some(self.watch(&self.plan.narrowest, &KeyRanges::all(), &self.uncounted));
            self.count().await?;
        }
        Ok(())
    }

    async fn count(&mut self) -> Result<(), Problem> {
        self.uncounted.take();
        let _permits = self.reader.scan().await;
        let (standing, started) = (self.reader.rows.standing().await, Instant::now());
        self.summary.total = self.reader.total(&self.plan, &standing, None).await?;
        self.next_count = Instant::now() + COUNT_PAUSE * started.elapsed();
        Ok(())
    }

    /// Reads the rows that have changed, if any have, and tells the sessions.
    async fn update(&mut self, has_new_order: bool) -> Result<(), Problem> {
        let dirty = self.watcher.take();
        let (edits, gaps) = match self.edits_by_key(&dirty).await? {
            Some(edits) => (edits, None),
            None => self.edits_from_a_scan(&dirty).await.map(|(edits, gaps)| (edits, Some(gaps)))?,
        };
        self.reader.confirm().await?;
        self.state.send_if_modified(|state| {
            let has_changed = match gaps {
                Some(gaps) => state.apply_with_gaps(edits, gaps, &dirty.keys),
                None => state.apply(edits),
            };
            if has_new_order {
                state.reset();
            }
            self.summary.page_info = self.reader.page_info(&self.plan, &self.extent, &state.rows);
            state.summarize(&self.summary) || has_changed || has_new_order
        });
        Ok(())
    }

    /// Reads the changed rows one by one. Returns `None` if the whole window must be scanned instead. That is so if a
    /// scan is cheaper, if not all changed keys are known, if a row enters or leaves a window that is full, if a row
    /// becomes or ceases to be a gap, or if a limit may have been exceeded.
    async fn edits_by_key(&mut self, dirty: &Dirty) -> Result<Option<Vec<Edit>>, Problem> {
        let (size, mut rows) = (self.reader.spec.request.size.unwrap_or(usize::MAX), self.state.borrow().rows.len());
        let has_next_changed = self.extent.next_key.as_ref().is_some_and(|key| dirty.keys.contains_key(key));
        if dirty.is_partial
            || has_next_changed
            || dirty.keys.len() > ALWAYS_BY_KEY.max(self.extent.covered.max(rows) / 8)
        {
            return Ok(None);
        }
        let (is_full, pass) = (rows >= size, Pass::new(&self.reader, Limit::BytesOnly, dirty, Some(&self.watcher)));
        let mut drafts = Vec::new();
        for key in dirty.keys.keys() {
            let verdict = self.reader.read_row(&self.plan, key, self.extent.end.as_deref(), &pass).await?;
            let (was_shown, is_shown) =
                (self.state.borrow().rows.contains_key(key), matches!(verdict, Verdict::Shown(_)));
            rows = rows + usize::from(is_shown) - usize::from(was_shown);
            if matches!(verdict, Verdict::Gap(_)) != self.state.borrow().gaps.contains_key(key)
                || (is_full && was_shown != is_shown)
                || rows > size
            {
                return Ok(None);
            }
            if let Verdict::Shown(draft) = verdict {
                drafts.push(draft);
            }
        }
        let _permits = if self.reader.related.is_empty() { Permits::default() } else { self.reader.scan().await };
        let mut read = self.reader.relate(drafts, None, &pass).await?;
        let state = self.state.borrow();
        let bytes_in =
            |rows: &Rows| dirty.keys.keys().filter_map(|key| rows.get(key)).map(|row| row.bytes()).sum::<usize>();
        let (added, removed) = (bytes_in(&read), bytes_in(&state.rows));
        if added > removed && state.bytes + added - removed > self.reader.account.limits().window_bytes {
            return Ok(None);
        }
        dirty.keys.keys().for_each(|key| drop(self.related.remove(key)));
        self.related.extend(std::mem::take(&mut *pass.watches.lock()));
        Ok(Some(dirty.keys.iter().map(|(key, cause)| (key.clone(), read.remove(key), Some(*cause))).collect()))
    }

    async fn edits_from_a_scan(&mut self, dirty: &Dirty) -> Result<(Vec<Edit>, Gaps), Problem> {
        let has_next_page = self.reader.is_list() && self.extent.end.is_some();
        let limit = if has_next_page { Limit::CapacityAsPageEnd } else { Limit::BytesOnly };
        let (rows, gaps, _permits) = self.scan(limit, dirty).await?;
        let state = self.state.borrow();
        let gone: Vec<_> =
            state.rows.keys().filter(|key| !rows.contains_key(*key)).map(|key| (key.clone(), None)).collect();
        let changed = rows
            .into_iter()
            .filter(|(key, row)| state.rows.get(key) != Some(row) || dirty.keys.contains_key(key))
            .map(|(key, row)| (key, Some(row)));
        let edits = gone.into_iter().chain(changed).map(|(key, row)| {
            let cause = dirty.keys.get(&key).copied();
            (key, row, cause)
        });
        Ok((edits.collect(), gaps))
    }

    /// Reads the whole window. Afterwards only the entries up to its end are watched, so rows beyond that cost it nothing.
    async fn scan(&mut self, limit: Limit, dirty: &Dirty) -> Result<(Rows, Gaps, Permits), Problem> {
        let permits = self.reader.scan().await;
        // The new watch begins before the old one ends, so no change falls between them.
        self.watch = Some(self.watch(&self.plan.narrowest, &KeyRanges::all(), &self.watcher));
        let standing = self.reader.rows.standing().await;
        let pass = Pass::new(&self.reader, limit, dirty, Some(&self.watcher));
        let read = self.reader.read(&self.plan, &standing, limit, &pass).await?;
        let rows = self.reader.relate(read.drafts.into_values().collect(), None, &pass).await?;
        self.related = std::mem::take(&mut *pass.watches.lock());
        self.extent = read.extent;
        self.summary.page_info = self.reader.page_info(&self.plan, &self.extent, &rows);
        self.summary.state = standing.state_with(&self.plan.indexes());
        if let Some(scan) = self.plan.in_order.as_ref().filter(|_| !self.extent.is_sorted) {
            let covered =
                self.extent.end.as_ref().map_or(KeyRanges::all(), |end| self.plan.direction.up_to(end).into());
            self.watch = Some(self.watch(scan, &self.plan.within.intersection(&covered), &self.watcher));
        }
        Ok((rows, read.gaps, permits))
    }

    /// Tells `watcher` of the changes at those of the scan's positions that are `within` some others.
    fn watch(&self, scan: &Scan, within: &KeyRanges, watcher: &Watcher) -> Watch {
        let index = self.reader.is_list().then_some(scan.index);
        let interest = Interest { watcher: watcher.clone(), as_key: None, index };
        self.reader.rows.watch(scan.entries(within), interest)
    }
}
