//! In which partitions each index of a projection agrees with the rows. It is one mark for each version of a projection.
//!
//! Before a node writes rows, it takes its partitions out of every index that it does not have. So releases with and
//! without an index can take turns, and the index is never trusted where it has missed a change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::domain::codec;
use crate::domain::index::definition::IndexId;
use crate::domain::key_range::KeyRange;
use crate::engine::context::EngineContext;
use crate::store::partition::Partitions;
use crate::store::port::{Cell, Commit, Port, Table};

/// The fields are the stored format.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Coverage {
    /// The partitions whose rows all have their entries, and no others.
    pub(super) built: Partitions,
    /// The partitions that may have entries.
    pub(super) written: Partitions,
}

pub(super) type Coverages = BTreeMap<IndexId, Coverage>;

pub(crate) const PREFIX: &[u8] = b"indexes\0";

pub(super) fn key(consumer: &str) -> Vec<u8> {
    [PREFIX, consumer.as_bytes()].concat()
}

fn decode(stored: Option<&[u8]>) -> Result<Coverages, Error> {
    stored.map_or(Ok(Coverages::new()), codec::decode)
}

/// The indexes of `consumer` that are built in all partitions, as the store has it.
pub(crate) async fn built_indexes(store: &dyn Port, consumer: &str) -> Result<Vec<IndexId>, Error> {
    let all = decode(store.get(Table::Marks, &key(consumer)).await?.as_deref())?;
    Ok(all.into_iter().filter(|(_, coverage)| coverage.built == Partitions::ALL).map(|(id, _)| id).collect())
}

/// The indexes of all projections, each with its consumer's name, or `None` while one is being built or deleted.
pub(crate) async fn indexes_at_rest(store: &dyn Port) -> Result<Option<Vec<(Vec<u8>, IndexId)>>, Error> {
    let mut all = Vec::new();
    for (key, value) in store.entries(Table::Marks, KeyRange::prefix(PREFIX), usize::MAX).await? {
        let coverages = decode(Some(&value))?.into_iter();
        all.extend(coverages.map(|(id, it)| (it.built == Partitions::ALL).then(|| (key[PREFIX.len()..].into(), id))));
    }
    Ok(all.into_iter().collect())
}

/// Applies `change` to the stored mark, again if another node changes that first. `guard` has the commit's conditions.
pub(super) async fn update<T>(
    context: &EngineContext,
    consumer: &str,
    guard: &Commit,
    change: impl Fn(&mut Coverages) -> T,
) -> Result<T, Error> {
    loop {
        let mut commit = guard.clone();
        let output = update_in(context, consumer, &mut commit, &change).await?;
        if commit.writes.len() == guard.writes.len() || context.try_in_incarnation(commit).await? {
            return Ok(output);
        }
    }
}

/// Adds to `commit` what `change` does to the stored mark, on the condition that nobody else changes that first.
pub(super) async fn update_in<T>(
    context: &EngineContext,
    consumer: &str,
    commit: &mut Commit,
    change: impl Fn(&mut Coverages) -> T,
) -> Result<T, Error> {
    let stored = context.store.get(Table::Marks, &key(consumer)).await?;
    let before = decode(stored.as_deref())?;
    let mut after = before.clone();
    let output = change(&mut after);
    after.retain(|_, coverage| coverage.written != Partitions::NONE);
    if after != before {
        let value = (!after.is_empty()).then(|| codec::encode(&after)).transpose()?;
        commit.expect(Table::Marks, key(consumer), stored);
        commit.writes.push(Cell { table: Table::Marks, key: key(consumer), value });
    }
    Ok(output)
}
