//! Builds an index that a projection has gained, and deletes one that it has lost.
//!
//! The projection's own runner does this, one page between two batches, so nothing else writes those rows meanwhile.
//! The batches keep all entries up to date from the start. How far a build has got is not stored, so it begins again
//! in a new process.

use super::coverage::{self, Coverages};
use super::{Projector, consumer_name};
use crate::domain::index::definition::{IndexId, key_after};
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::Tenant;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, Entry, Table};
use crate::{Error, Projection};

/// How many rows or entries are read for one commit.
const PAGE: usize = 1_024;
/// A commit takes no further row once it has this many entries.
const MAX_WRITES: usize = 4_096;

/// What is left to do for the indexes. It is forgotten when the leases change.
#[derive(Default)]
pub(super) struct Upkeep {
    is_planned: bool,
    /// The last is done first.
    jobs: Vec<Job>,
}

#[derive(Clone)]
struct Job {
    id: IndexId,
    partitions: Partitions,
    /// Whether entries that may be out of date are still to be deleted. A build follows if the index is declared.
    is_clearing: bool,
    /// The first stored key of the next page.
    from: Vec<u8>,
    /// Whether a row could not be read. The index is then not recorded as built, since another release may read it.
    has_skipped: bool,
}

impl Job {
    fn new(id: IndexId, partitions: Partitions, is_clearing: bool) -> Self {
        Self { id, partitions, is_clearing, from: Vec::new(), has_skipped: false }
    }
}

impl Upkeep {
    pub(super) fn is_done(&self) -> bool {
        self.jobs.is_empty()
    }

    pub(super) fn has_built(&self, id: IndexId) -> bool {
        self.is_planned && self.jobs.iter().all(|job| job.id != id)
    }
}

impl<P: Projection> Projector<P> {
    /// Records which indexes are kept in `partitions` from now on, and plans the work on those that have come or gone.
    pub(super) async fn plan_upkeep(&self, partitions: Partitions, guard: Commit) -> Result<(), Error> {
        let ids = &self.catalog.ids;
        let mut is_empty = !ids.is_empty();
        for area in self.catalog.keys.areas() {
            is_empty = is_empty && self.context.store.scan(Table::Rows, &area, 1).await?.items.is_empty();
        }
        let plan = |all: &mut Coverages| {
            let (mut gone, mut new) = (Vec::new(), Vec::new());
            ids.iter().for_each(|id| _ = all.entry(*id).or_default());
            for (id, coverage) in all {
                let is_declared = ids.contains(id);
                if !is_declared {
                    coverage.built = coverage.built.without(partitions);
                }
                let left = partitions.without(coverage.built);
                let is_clearing = coverage.written.intersection(left) != Partitions::NONE;
                let job = Job::new(*id, left, is_clearing);
                if !is_declared {
                    gone.extend(is_clearing.then_some(job));
                    continue;
                }
                coverage.written = coverage.written.union(partitions);
                if is_empty && !is_clearing {
                    coverage.built = coverage.built.union(partitions);
                } else if left != Partitions::NONE {
                    new.push(job);
                }
            }
            [gone, new].concat()
        };
        let mut jobs = coverage::update(&self.context, &consumer_name(P::NAME, P::VERSION), &guard, plan).await?;
        let mut upkeep = self.upkeep.lock();
        // Under the same leases no other node has written in between, so a job goes on where it was.
        for begun in &upkeep.jobs {
            jobs.iter_mut().filter(|job| job.id == begun.id).for_each(|job| job.clone_from(begun));
        }
        *upkeep = Upkeep { is_planned: true, jobs };
        Ok(())
    }

    /// Gives up all indexes in `partitions` as of `commit`, since they have entries that can no longer be worked out.
    pub(super) async fn build_anew(&self, partitions: Partitions, commit: &mut Commit) -> Result<(), Error> {
        let give_up = |all: &mut Coverages| all.values_mut().for_each(|it| it.built = it.built.without(partitions));
        coverage::update_in(&self.context, &consumer_name(P::NAME, P::VERSION), commit, give_up).await?;
        let jobs = &mut self.upkeep.lock().jobs;
        for id in &self.catalog.ids {
            let unfinished = jobs.extract_if(.., |job| job.id == *id).map(|job| job.partitions);
            let partitions = unfinished.fold(partitions, Partitions::union);
            jobs.push(Job::new(*id, partitions, true));
        }
        Ok(())
    }

    /// Does one page of the next job.
    pub(super) async fn do_upkeep(&self, guard: Commit) -> Result<(), Error> {
        let Some(mut job) = self.upkeep.lock().jobs.last().cloned() else { return Ok(()) };
        let (index, mut commit) = (self.catalog.ids.iter().position(|id| *id == job.id), guard.clone());
        let next = match index.filter(|_| !job.is_clearing) {
            Some(index) => self.fill_page(index, &mut job, &mut commit).await?,
            None => self.clear_page(&job, &mut commit).await?,
        };
        if !commit.is_empty() && !self.context.try_in_incarnation(commit).await? {
            // A move has purged one of the rows, so the page is read again.
            return Ok(());
        }
        let next = match next {
            Some(from) => Some(Job { from, ..job }),
            None if job.is_clearing && index.is_some() => Some(Job { is_clearing: false, from: Vec::new(), ..job }),
            None => self.end_job(&job, index, &guard).await.map(|()| None)?,
        };
        let mut upkeep = self.upkeep.lock();
        upkeep.jobs.pop();
        upkeep.jobs.extend(next);
        Ok(())
    }

    async fn end_job(&self, job: &Job, index: Option<usize>, guard: &Commit) -> Result<(), Error> {
        let consumer = consumer_name(P::NAME, P::VERSION);
        let end = |all: &mut Coverages| match (all.entry(job.id).or_default(), index) {
            (_, Some(_)) if job.has_skipped => {}
            (coverage, Some(_)) => coverage.built = coverage.built.union(job.partitions),
            (coverage, None) => coverage.written = coverage.written.without(job.partitions),
        };
        coverage::update(&self.context, &consumer, guard, end).await?;
        if let Some(index) = index {
            tracing::info!(consumer, index = self.catalog.layout.indexes[index].name, "an index is built");
        }
        Ok(())
    }

    /// The page at `from` of the first of `areas` that reaches there, and where the next page starts if there is one.
    async fn page_of(
        &self,
        table: Table,
        areas: [KeyRange; 2],
        from: &[u8],
    ) -> Result<(Vec<Entry>, Option<Vec<u8>>), Error> {
        let mut areas = areas.into_iter().skip_while(|area| area.until.as_deref().is_some_and(|until| until <= from));
        let Some(area) = areas.next() else { return Ok((Vec::new(), None)) };
        let rest = KeyRange { from: area.from.max(from.into()), ..area };
        let page = self.context.store.scan(table, &rest, PAGE).await?;
        let next = page.items.last().filter(|_| page.more).map(|(last, _)| KeyRange::after(last));
        Ok((page.items, next.or_else(|| areas.next().map(|area| area.from))))
    }

    /// Adds the entries of one page of rows to `commit`. Returns where the next page starts, unless this was the last.
    async fn fill_page(&self, index: usize, job: &mut Job, commit: &mut Commit) -> Result<Option<Vec<u8>>, Error> {
        let keys = self.catalog.keys;
        let (rows, next) = self.page_of(Table::Rows, keys.areas(), &job.from).await?;
        let personal =
            rows.iter().filter(|_| self.catalog.is_personal()).map(|(key, row)| (keys.split(key).0, &row[..]));
        let all_keys = self.keys_by_tenant(personal.collect()).await?;
        for (stored_key, stored) in rows {
            if commit.writes.len() >= MAX_WRITES {
                return Ok(Some(stored_key));
            }
            let (tenant, key) = keys.split(&stored_key);
            match job
                .partitions
                .has(self.partition_of_row(&tenant, key))
                .then(|| self.entries_in([index], key, &stored, &all_keys.get(&tenant).cloned().unwrap_or_default()))
            {
                Some(Ok(entries)) => entries
                    .into_iter()
                    .for_each(|(entry, value)| commit.put(Table::Indexes, keys.stored(&tenant, &entry), value.into())),
                Some(Err(error)) => {
                    job.has_skipped = true;
                    tracing::warn!(projection = P::NAME, %error, "a row cannot be indexed");
                    continue;
                }
                None => continue,
            }
            // A build goes on for a tenant that is suspended, and must leave no entry for a row that is purged
            // meanwhile.
            if !tenant.is_default() {
                commit.expect(Table::Rows, stored_key, Some(stored));
            }
        }
        Ok(next)
    }

    /// Like [`fill_page`](Self::fill_page), but deletes one page of entries.
    async fn clear_page(&self, job: &Job, commit: &mut Commit) -> Result<Option<Vec<u8>>, Error> {
        let (keys, id) = (self.catalog.keys, job.id.bytes());
        // Each named tenant has all its indexes together, so those are gone through whole.
        let [_, named] = keys.areas();
        let areas = [KeyRange::prefix(&keys.stored(&Tenant::DEFAULT, &id)), named];
        let (entries, next) = self.page_of(Table::Indexes, areas, &job.from).await?;
        for (stored_key, _) in entries {
            let (tenant, entry) = keys.split(&stored_key);
            let key = entry.strip_prefix(&id[..]).map(|rest| key_after(job.id.parts(), rest).unwrap_or_default());
            if key.is_some_and(|key| job.partitions.has(self.partition_of_row(&tenant, key))) {
                commit.delete(Table::Indexes, stored_key);
            }
        }
        Ok(next)
    }

    /// The partition whose holder writes the row, if the projection is split. Otherwise any partition will do.
    pub(super) fn partition_of_row(&self, tenant: &Tenant, key: &[u8]) -> Partition {
        let split = self.sources.0.iter().find_map(|(_, source)| source.split.as_ref());
        Partition::of_bare(&split.and_then(|split| (split.key_of_row)(key).ok()).unwrap_or_default())
            .shifted(tenant.name())
    }
}
