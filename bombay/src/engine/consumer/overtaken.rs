//! Marks in [`Table::Marks`], each saying that a consumer's checkpoint has passed a record which it has not finished.
//!
//! They let the work of other keys be committed while one key is slow. A mark is written in the commit that passes its
//! record, and deleted in the one that finishes it. The first release would not look for them, so they need format 2.

use super::dead_letter;
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, Port, Table};
use crate::{Error, Position};

pub(crate) const PREFIX: &[u8] = b"overtaken ";

pub(super) fn key(consumer: &str, position: Position) -> Vec<u8> {
    [PREFIX, &dead_letter::key(consumer, position)].concat()
}

pub(crate) fn add(consumer: &str, position: Position, partition: Partition, commit: &mut Commit) -> Result<(), Error> {
    commit.put(Table::Marks, key(consumer, position), codec::encode(&partition)?);
    Ok(())
}

pub(super) fn remove(consumer: &str, position: Position, commit: &mut Commit) {
    commit.delete(Table::Marks, key(consumer, position));
}

/// The positions of the marked records in `partitions`, oldest first. Each node's window bounds how many there are.
pub(super) async fn read(store: &dyn Port, consumer: &str, partitions: Partitions) -> Result<Vec<Position>, Error> {
    let range = KeyRange::prefix(&[PREFIX, &dead_letter::prefix(consumer)].concat());
    let mut positions = Vec::new();
    for (key, partition) in store.entries(Table::Marks, range, usize::MAX).await? {
        if partitions.has(codec::decode(&partition)?) {
            positions.push(dead_letter::parse_key(&key[PREFIX.len()..])?.1);
        }
    }
    Ok(positions)
}
