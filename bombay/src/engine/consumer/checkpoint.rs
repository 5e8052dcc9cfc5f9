//! A consumer's stored progress in the log.
//!
//! A node that holds every partition stores one position for all of them. A node that holds only some stores a position
//! for each of those. For a partition that has both, the higher position counts, so a store can go from one node to a
//! cluster and back. A projection that is split has all of these positions from its start, and one that is not split
//! never has a partition's, which is how the store tells the two apart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, Read, Table};
use crate::{Error, Position, Timestamp};

/// A consumer's position in the log for each partition. The position under the key `None` is for all partitions.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Checkpoint(BTreeMap<Option<Partition>, Position>, Option<Followed>);

/// The end of the log, and the time, at the first start of a saga that follows history. It is the stored format.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Followed {
    pub(crate) until: Position,
    pub(crate) time: Timestamp,
}

/// The key of [`Followed`]. It sorts among the keys of the consumer's positions, so that one scan reads it with them.
fn followed_key(consumer: &str) -> Vec<u8> {
    [consumer.as_bytes(), &[0, u8::MAX]].concat()
}

impl Followed {
    pub(super) fn store(self, consumer: &str, commit: &mut Commit) -> Result<(), Error> {
        commit.put(Table::Checkpoints, followed_key(consumer), codec::encode(&self)?);
        Ok(())
    }
}

fn key(consumer: &str, partition: Option<Partition>) -> Vec<u8> {
    consumer.bytes().chain(partition.into_iter().flat_map(|partition| [0, partition.index() as u8])).collect()
}

fn every_slot() -> impl Iterator<Item = Option<Partition>> {
    Partitions::ALL.iter().map(Some).chain([None])
}

impl Checkpoint {
    /// Adds a consumer's first checkpoint to `commit`, which conflicts if there is one by then.
    pub(crate) fn create(consumer: &str, is_split: bool, position: Position, commit: &mut Commit) -> Result<(), Error> {
        for slot in every_slot().filter(|slot| is_split || slot.is_none()) {
            commit.expect(Table::Checkpoints, key(consumer, slot), None);
            commit.put(Table::Checkpoints, key(consumer, slot), codec::encode(&position)?);
        }
        Ok(())
    }

    pub(crate) fn delete(consumer: &str, commit: &mut Commit) {
        every_slot().for_each(|slot| commit.delete(Table::Checkpoints, key(consumer, slot)));
    }

    pub(crate) async fn read(store: &dyn Read, consumer: &str) -> Result<Self, Error> {
        let range = KeyRange { from: key(consumer, None), until: Some([consumer.as_bytes(), &[1]].concat()) };
        let stored: BTreeMap<_, _> =
            store.entries(Table::Checkpoints, range, 2 * Partition::COUNT).await?.into_iter().collect();
        let found = every_slot().filter_map(|slot| {
            Some(codec::decode_exact(stored.get(&key(consumer, slot))?).map(|position| (slot, position)))
        });
        let followed = stored.get(&followed_key(consumer)).map(|bytes| codec::decode(bytes)).transpose()?;
        Ok(Self(found.collect::<Result<_, _>>()?, followed))
    }

    pub(crate) fn followed(&self) -> Option<Followed> {
        self.1
    }

    pub(crate) fn is_new(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn is_split(&self) -> bool {
        self.0.keys().any(Option::is_some)
    }

    pub(crate) fn of(&self, partition: Partition) -> Position {
        self.0.get(&None).max(self.0.get(&Some(partition))).copied().unwrap_or_default()
    }

    /// The position up to which every record has been handled in all of `partitions`.
    pub(super) fn lowest(&self, partitions: Partitions) -> Position {
        partitions.iter().map(|partition| self.of(partition)).min().unwrap_or_default()
    }

    pub(crate) fn highest(&self, partitions: Partitions) -> Position {
        partitions.iter().map(|partition| self.of(partition)).max().unwrap_or_default()
    }

    /// The partitions in which the record at `position` has been handled.
    pub(super) fn passed(&self, position: Position) -> Partitions {
        Partitions::ALL.iter().filter(|partition| self.of(*partition) >= position).collect()
    }

    /// Adds writes to `commit` that take some partitions back `to` earlier positions. The position for all partitions
    /// would hide those, so each gets one of its own. The commit conflicts if any has changed in the meantime.
    #[cfg(feature = "multi-thread")]
    pub(crate) fn lower(
        &self,
        consumer: &str,
        to: &BTreeMap<Partition, Position>,
        commit: &mut Commit,
    ) -> Result<(), Error> {
        for slot in
            every_slot().filter(|slot| self.0.contains_key(&None) || slot.is_some_and(|it| to.contains_key(&it)))
        {
            commit.expect(Table::Checkpoints, key(consumer, slot), self.0.get(&slot).map(codec::encode).transpose()?);
            match slot {
                Some(partition) => {
                    let position = to.get(&partition).copied().into_iter().fold(self.of(partition), Position::min);
                    commit.put(Table::Checkpoints, key(consumer, slot), codec::encode(&position)?);
                }
                None => commit.delete(Table::Checkpoints, key(consumer, slot)),
            }
        }
        Ok(())
    }

    /// Adds writes to `commit` that raise the positions of `partitions` to `cursor`, and returns the new checkpoint.
    /// The commit conflicts if the stored positions have changed in the meantime.
    pub(super) fn raised(
        &self,
        consumer: &str,
        partitions: Partitions,
        cursor: Position,
        commit: &mut Commit,
    ) -> Result<Self, Error> {
        let slots: Vec<_> =
            if partitions == Partitions::ALL { vec![None] } else { partitions.iter().map(Some).collect() };
        let mut raised = self.clone();
        for slot in slots {
            let (before, key) = (self.0.get(&slot), key(consumer, slot));
            let after = before.map_or(cursor, |before| cursor.max(*before));
            commit.expect(Table::Checkpoints, key.clone(), before.map(codec::encode).transpose()?);
            commit.put(Table::Checkpoints, key, codec::encode(&after)?);
            raised.0.insert(slot, after);
        }
        Ok(raised)
    }
}
