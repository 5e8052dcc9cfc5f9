//! Deletes what earlier runs of a projection have left: older versions, and rows that have lost their checkpoint.
//!
//! A version's checkpoint goes first, and each later deletion expects that it is still gone. So a version that runs
//! again, on this node or another, builds its rows anew and never loses one.

use std::collections::BTreeSet;

use super::keys::RowKeys;
use super::{Projector, consumer_name, coverage, name_prefix, partition_of, sql_mark};
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::Tenant;
use crate::engine::consumer::behind;
use crate::engine::consumer::checkpoint::Checkpoint;
use crate::engine::consumer::{dead_letter, hold, upstream};
use crate::store::leases::{Epoch, Fence};
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, CommitError, Table};
use crate::{Error, Projection};

const DROPPED: &[u8] = b"dropped ";

fn fenced(fences: &[Fence]) -> Commit {
    Commit { fences: fences.to_vec(), ..Commit::default() }
}

impl<P: Projection> Projector<P> {
    /// Deletes the dead letters, marks, indexes and rows of a `version` that has no checkpoint. It conflicts if that
    /// has one by now.
    pub(super) async fn delete_leftovers(&self, version: u32, fences: &[Fence]) -> Result<(), Error> {
        let name = consumer_name(P::NAME, version);
        let guard = || {
            let mut commit = fenced(fences);
            commit.expect(Table::Checkpoints, name.clone().into(), None);
            commit
        };
        self.clear(Table::DeadLetters, KeyRange::prefix(&dead_letter::prefix(&name)), guard).await?;
        self.clear(Table::Marks, KeyRange::prefix(&behind::prefix(&name, &Tenant::DEFAULT)), guard).await?;
        let marks = [coverage::key(&name), upstream::converged_key(&name), upstream::watermark_key(&name)];
        self.clear_marks(marks, guard).await?;
        // The rows go last, since it is by them that a version is found whose deletion was cut short.
        for table in [Table::Indexes, Table::Rows] {
            for area in RowKeys::new(P::NAME, version).areas() {
                self.clear(table, area, guard).await?;
            }
        }
        Ok(())
    }

    /// Deletes the older versions that no node can be running, as far as the leases of `owned` show that.
    pub(super) async fn delete_older_versions(&self, owned: Partitions, fences: &[Fence]) -> Result<(), Error> {
        let mut versions = self.older_versions(Table::Checkpoints).await?;
        for version in &versions {
            let name = consumer_name(P::NAME, *version);
            if Checkpoint::read(&*self.context.store, &name).await?.is_split() {
                self.drop_split_version(&name).await?;
            } else if owned.has(partition_of(P::NAME)) {
                let mut commit = fenced(fences);
                Checkpoint::delete(&name, &mut commit);
                self.context.commit(commit).await?;
            }
        }
        versions.extend(self.older_versions(Table::DeadLetters).await?);
        versions.extend(self.older_versions_with_rows().await?);
        for version in BTreeSet::from_iter(versions) {
            match self.delete_leftovers(version, fences).await {
                // The version still has its checkpoint.
                Err(Error::Conflict) => {}
                deleted => {
                    deleted?;
                    let name = consumer_name(P::NAME, version);
                    let marks = [hold::key(&name), hold::rebuilt_key(&name), sql_mark(&Tenant::DEFAULT, &name)];
                    self.clear_marks(marks, || fenced(fences)).await?;
                }
            }
        }
        Ok(())
    }

    /// Marks this node's leases as ones under which the split consumer `name` does not run. Once every lease has such a
    /// mark, this deletes the consumer's checkpoint, in a commit that is refused if any of them has moved since.
    async fn drop_split_version(&self, name: &str) -> Result<(), Error> {
        let key = |partition: Partition| [DROPPED, name.as_bytes(), &[0, partition.index() as u8]].concat();
        let assignment = self.context.placement.assignment().clone();
        let mut marking = fenced(&assignment.fences(assignment.owned));
        let mut deleting = marking.clone();
        if assignment.owned != Partitions::ALL {
            for Fence { partition, epoch } in marking.fences.clone() {
                marking.put(Table::Marks, key(partition), codec::encode(&epoch.0)?);
            }
            self.context.commit(marking).await?;
            for partition in Partitions::ALL.iter() {
                let Some(epoch) = self.context.store.get(Table::Marks, &key(partition)).await? else { return Ok(()) };
                deleting.fences.push(Fence { partition, epoch: Epoch(codec::decode(&epoch)?) });
            }
        }
        Partitions::ALL.iter().for_each(|partition| deleting.delete(Table::Marks, key(partition)));
        Checkpoint::delete(name, &mut deleting);
        match self.context.commit(deleting).await {
            Ok(_) | Err(CommitError::Refused(Error::Moved)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn clear_marks(&self, marks: [Vec<u8>; 3], guard: impl Fn() -> Commit) -> Result<(), Error> {
        for mark in marks {
            self.clear(Table::Marks, KeyRange::only(mark), &guard).await?;
        }
        Ok(())
    }

    /// Deletes a range of keys in several commits. `guard` makes each commit, with the conditions that it must meet.
    async fn clear(&self, table: Table, mut range: KeyRange, guard: impl Fn() -> Commit) -> Result<(), Error> {
        loop {
            let mut commit = guard();
            for (key, _) in self.context.store.scan(table, &range, 1_024).await?.items {
                range.from = KeyRange::after(&key);
                commit.delete(table, key);
            }
            if commit.is_empty() {
                return Ok(());
            }
            self.context.commit(commit).await?;
        }
    }

    /// The older versions that have something in `table`, whose keys start with the name of a consumer.
    async fn older_versions(&self, table: Table) -> Result<Vec<u32>, Error> {
        let (prefix, mut versions) = (name_prefix(P::NAME), Vec::new());
        let mut range = KeyRange::prefix(prefix.as_bytes());
        while let Some((key, _)) = self.context.store.entries(table, range.clone(), 1).await?.pop() {
            let name = key.split(|byte| *byte == 0).next().unwrap_or_default();
            let version = str::from_utf8(&name[prefix.len()..]).ok().and_then(|number| number.parse::<u32>().ok());
            versions.extend(version.filter(|version| *version < P::VERSION));
            range.from = [name, &[1]].concat();
        }
        Ok(versions)
    }

    async fn older_versions_with_rows(&self) -> Result<Vec<u32>, Error> {
        let (first_keys, mut versions) =
            (|version| RowKeys::new(P::NAME, version).areas().map(|area| area.from), Vec::new());
        for (area, (from, until)) in first_keys(0).into_iter().zip(first_keys(P::VERSION)).enumerate() {
            let mut range = KeyRange { from, until: Some(until) };
            while let Some((key, _)) = self.context.store.entries(Table::Rows, range.clone(), 1).await?.pop()
                && let Some(RowKeys { version, .. }) = RowKeys::of(&key)
            {
                versions.push(version);
                range.from.clone_from(&first_keys(version + 1)[area]);
            }
        }
        Ok(versions)
    }
}
