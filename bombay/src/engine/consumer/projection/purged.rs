//! Removes the rows of an aggregate instance that has been purged, for a projection that says `purge_with`.

use std::collections::BTreeSet;

use super::{Batch, Projector, Source};
use crate::bus::stream;
use crate::domain::key::push_part;
use crate::domain::key_range::KeyRange;
use crate::engine::MAX_ITEMS;
use crate::engine::consumer::{Delivery, HandleError};
use crate::engine::journal::decoded::Decoded;
use crate::store::port::Table;
use crate::{Error, Projection};

impl<P: Projection> Projector<P> {
    pub(super) fn ordering_key_of_purged(&self, tombstone: &Decoded) -> Option<Vec<u8>> {
        let Source { split, owns_row, .. } = self.sources.of(tombstone)?;
        let (id, owns_row) = (stream::parts(&tombstone.stream).ok()?.id, (*owns_row)?);
        match split {
            // The id is the whole key of the instance's one row, or else the first part of each, as the partition key is.
            Some(split) if owns_row(id, id) => (split.key_of_row)(id).ok(),
            Some(_) => Some(id.into()),
            None => Some(tombstone.bare_stream().into()),
        }
    }

    pub(super) async fn remove_purged(&self, batch: &mut Batch, delivery: &Delivery) -> Result<(), HandleError> {
        let (tombstone, tenant) = (&delivery.record, &delivery.record.tenant);
        let Source { split, owns_row: Some(owns_row), .. } = self.sources.require(tombstone)? else { return Ok(()) };
        let (id, mut prefix) = (stream::parts(&tombstone.stream)?.id, Vec::new());
        push_part(id, &mut prefix);
        let mut keys = BTreeSet::from([id.to_vec()]);
        if !owns_row(id, id) {
            let range = KeyRange::prefix(&self.catalog.keys.stored(tenant, &prefix));
            let stored = self.context.store.entries(Table::Rows, range, MAX_ITEMS + 1).await?;
            if stored.len() > MAX_ITEMS {
                return Err(Error::TooMany(MAX_ITEMS).into());
            }
            keys.extend(stored.iter().map(|(key, _)| self.catalog.keys.split(key).1.to_vec()));
            let known = batch.rows.of(tenant).range(prefix.clone()..).map(|(key, _)| key);
            keys.extend(known.take_while(|key| key.starts_with(&prefix)).cloned());
        }
        keys.retain(|key| owns_row(id, key));
        if let Some(split) = split {
            keys.iter().try_for_each(|key| (split.check_row)(&delivery.ordering_key[tenant.prefix().len()..], key))?;
        }
        keys.into_iter().for_each(|key| self.change(batch, (tenant.clone(), key), None, tombstone.position));
        Ok(())
    }
}
