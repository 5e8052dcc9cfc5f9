//! Changes a projection's index entries in the commit that changes their rows.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;

use super::{Batch, Projector};
use crate::domain::codec;
use crate::domain::personal::keys::Keys;
use crate::domain::personal::stored::{key_ids, owner_entry};
use crate::domain::tenant::Tenant;
use crate::engine::panic_to_error;
use crate::store::partition::Partitions;
use crate::store::port::{Cell, Commit, Table};
use crate::{Error, Projection};

impl<P: Projection> Projector<P> {
    /// Adds to `commit` the writes that bring the indexes from the stored rows to those of `batch`.
    pub(super) async fn update_entries(&self, batch: &mut Batch, commit: &mut Commit) -> Result<(), Error> {
        if self.catalog.ids.is_empty() {
            return Ok(());
        }
        // A handler can set or remove a row without having read it.
        let unread = batch.changed.iter().filter(|(_, change)| change.stored.is_none());
        let mut fetched = BTreeMap::from_iter(try_join_all(unread.map(|(key, _)| self.fetch(key.clone()))).await?);
        let mut rows = Vec::new();
        for (key, change) in batch.changed.iter().filter(|_| self.catalog.is_personal()) {
            let stored = change.stored.as_ref().or(fetched.get(key)).and_then(Option::as_deref);
            rows.extend([stored, batch.rows.row(key)].into_iter().flatten().map(|row| (key.0.clone(), row)));
        }
        let all_keys = self.keys_by_tenant(rows).await?;
        let mut spoiled = Partitions::NONE;
        for (row_key @ (tenant, key), change) in &mut batch.changed {
            let stored = change.stored.take().or_else(|| fetched.remove(row_key)).flatten();
            let keys = all_keys.get(tenant).cloned().unwrap_or_default();
            let mut old = self.entries_of(key, stored.as_deref(), &keys).unwrap_or_else(|error| {
                tracing::warn!(projection = P::NAME, %error, "an unreadable row is replaced, so its indexes are built anew");
                spoiled = spoiled.union(self.partition_of_row(tenant, key).into());
                BTreeMap::new()
            });
            let new = self.entries_of(key, batch.rows.row(row_key), &keys)?;
            let mut write = |entry: &[u8], value: Option<&[u8]>| {
                let (key, value) = (self.catalog.keys.stored(tenant, entry), value.map(Into::into));
                commit.writes.push(Cell { table: Table::Indexes, key, value });
            };
            for (entry, value) in new {
                if old.remove(&entry) != Some(value) {
                    write(&entry, Some(value));
                }
                change.entries.push(entry);
            }
            old.keys().for_each(|entry| write(entry, None));
            change.entries.extend(old.into_keys());
        }
        if spoiled == Partitions::NONE { Ok(()) } else { self.build_anew(spoiled, commit).await }
    }

    /// The keys for the personal values in `rows`, each of which is given with its tenant.
    pub(super) async fn keys_by_tenant(&self, rows: Vec<(Tenant, &[u8])>) -> Result<BTreeMap<Tenant, Keys>, Error> {
        let (mut ids, mut keys) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::new());
        rows.into_iter().for_each(|(tenant, row)| ids.entry(tenant).or_default().extend(key_ids([row])));
        for (tenant, ids) in ids {
            keys.insert(tenant.clone(), self.context.keyring.fetch(&tenant, &ids).await?);
        }
        Ok(keys)
    }

    /// The entries of a row in all indexes, each with its value.
    fn entries_of<'a>(
        &self,
        key: &[u8],
        stored: Option<&'a [u8]>,
        keys: &Keys,
    ) -> Result<BTreeMap<Vec<u8>, &'a [u8]>, Error> {
        stored.map_or(Ok(BTreeMap::new()), |stored| self.entries_in(0..self.catalog.ids.len(), key, stored, keys))
    }

    pub(super) fn entries_in<'a>(
        &self,
        indexes: impl IntoIterator<Item = usize>,
        key: &[u8],
        stored: &'a [u8],
        keys: &Keys,
    ) -> Result<BTreeMap<Vec<u8>, &'a [u8]>, Error> {
        panic_to_error(|| {
            let (row, mut all) = (codec::decode::<P>(stored)?, BTreeMap::new());
            for index in indexes {
                let ((entries, value), tokens) =
                    keys.with_tokens(|| Ok(self.catalog.entries(index, key, &row, stored)))?;
                for (token, id) in tokens {
                    let made_of_it = entries.iter().filter(|entry| memchr::memmem::find(entry, &token).is_some());
                    all.extend(made_of_it.map(|entry| (owner_entry(id, entry), &[][..])));
                }
                all.extend(entries.into_iter().map(|entry| (entry, value)));
            }
            Ok(all)
        })
    }
}
