//! Stores rows that come ready-made, as a mirror's do, with the index entries and announcements of folded ones.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;

use super::{Batch, Projector, RowChange, RowKey};
use crate::domain::key_range::KeyRange;
use crate::engine::consumer::Consumer;
use crate::store::port::{Commit, Table};
use crate::{Error, Position, Projection};

/// Encoded rows, with `None` for one that does not exist.
pub(crate) type RowMap = BTreeMap<RowKey, Option<Vec<u8>>>;

/// The keys from one on, and before another if that is given.
#[derive(Clone, Default)]
pub(crate) struct Span {
    pub(crate) from: RowKey,
    pub(crate) until: Option<RowKey>,
}

impl<P: Projection> Projector<P> {
    pub(crate) async fn stored_rows(&self, keys: Vec<RowKey>) -> Result<RowMap, Error> {
        Ok(RowMap::from_iter(try_join_all(keys.into_iter().map(|key| self.fetch(key))).await?))
    }

    /// About `limit` of the first rows in `span`, and the key from which the rest must be read, if there may be more.
    pub(crate) async fn stored_in(&self, span: &Span, limit: usize) -> Result<(RowMap, Option<RowKey>), Error> {
        let (keys, mut rows) = (self.catalog.keys, RowMap::new());
        let stored = |(tenant, key): &RowKey| keys.stored(tenant, key);
        let owned = |stored: &[u8]| {
            let (tenant, key) = keys.split(stored);
            (tenant, key.to_vec())
        };
        for KeyRange { from, until } in keys.areas() {
            let until = until.into_iter().chain(span.until.as_ref().map(stored)).min();
            let range = KeyRange { from: from.max(stored(&span.from)), until };
            if range.is_empty() {
                continue;
            }
            let page = self.context.store.scan(Table::Rows, &range, limit).await?;
            let rest = page.items.last().filter(|_| page.more).map(|(last, _)| owned(&KeyRange::after(last)));
            rows.extend(page.items.into_iter().map(|(key, row)| (owned(&key), Some(row))));
            if rest.is_some() {
                return Ok((rows, rest));
            }
        }
        Ok((rows, None))
    }

    /// Stores `commit`, and with it those of `rows` that differ from what is `stored`.
    pub(crate) async fn copy(&self, rows: RowMap, mut stored: RowMap, mut commit: Commit) -> Result<(), Error> {
        let mut batch = Batch::default();
        for (key, mut row) in rows {
            // Only a stand-in's rows can have values in the clear.
            self.context.keyring.seal(&key.0, || None, row.as_deref_mut().unwrap_or_default()).await?;
            let before = stored.remove(&key).flatten();
            if before != row {
                batch.rows.set(key.clone(), row);
                let change = RowChange { cause: Position::ZERO, stored: Some(before), entries: Vec::new() };
                batch.changed.insert(key, change);
            }
        }
        self.update_entries(&mut batch, &mut commit).await?;
        self.finish(&mut batch, &mut commit);
        if !commit.is_empty() {
            self.context.commit(commit).await?;
        }
        self.committed(Batch { changed: batch.changed, ..Batch::default() });
        Ok(())
    }
}
