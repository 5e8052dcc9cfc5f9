//! Marks in [`Table::Marks`], each saying that a consumer has left one tenant's records behind in one partition.
//!
//! All tenants of a database share a consumer's checkpoint. These marks let it pass the records of a tenant that has
//! stopped, floods the consumer or is being moved, so that the others go on. The runner comes back for those records.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::dead_letter;
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::{self, Tenant};
use crate::engine::context::residence::Attempt;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, Entry, Read, Table};
use crate::{Error, Position};

pub(crate) const PREFIX: &[u8] = b"behind ";

/// Who has written a mark. Each has keys of its own, so the two never conflict. It is stored as the key's last byte.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Author {
    /// The consumer has not handled the tenant's records above the mark's position.
    Runner = b'r' as isize,
    /// The tenant's records up to the mark's position were handled in another database, and the later ones were not.
    Move = b'm' as isize,
}

/// The value of a mark. The fields are the stored format.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub(crate) position: Position,
    /// Tells the move that has suspended the tenant that the runner has nothing of it under way.
    pub(crate) is_idle_for: Option<Attempt>,
}

/// The marks of one consumer for one tenant in one partition.
#[derive(Clone, Copy, Default)]
pub(crate) struct Marks {
    pub(crate) of_runner: Option<Mark>,
    pub(crate) of_move: Option<Mark>,
}

impl Marks {
    /// The position above which the tenant's records have been left behind.
    pub(crate) fn left_from(self) -> Position {
        self.of_runner.into_iter().chain(self.of_move).map(|mark| mark.position).max().unwrap_or_default()
    }

    /// Whether the record at `position` is handled as the checkpoint passes it, as if there were no marks.
    pub(crate) fn is_in_turn(self, position: Position) -> bool {
        self.of_runner.is_some_and(|mark| position <= mark.position)
            && self.of_move.is_none_or(|mark| position > mark.position)
    }

    /// The position up to which the tenant's records are done with, given the consumer's `checkpoint`.
    pub(crate) fn handled(self, checkpoint: Position) -> Position {
        let here = self.of_runner.map(|mark| mark.position.min(checkpoint));
        here.max(self.of_move.map(|mark| mark.position)).unwrap_or(checkpoint)
    }
}

/// The marks of one consumer for one tenant.
pub(crate) type ByPartition = BTreeMap<Partition, Marks>;

/// What the keys of a consumer's marks start with: those for `tenant` or, with the default tenant, all.
pub(crate) fn prefix(consumer: &str, tenant: &Tenant) -> Vec<u8> {
    [PREFIX, &dead_letter::prefix(consumer), &tenant.prefix()].concat()
}

pub(crate) fn key(consumer: &str, tenant: &Tenant, partition: Partition, author: Author) -> Vec<u8> {
    [prefix(consumer, tenant), vec![partition.index() as u8, author as u8]].concat()
}

impl Mark {
    pub(crate) fn at(position: Position) -> Self {
        Self { position, is_idle_for: None }
    }

    pub(crate) fn store(self, key: Vec<u8>, commit: &mut Commit) -> Result<(), Error> {
        commit.put(Table::Marks, key, codec::encode(&self)?);
        Ok(())
    }
}

/// A consumer's marks in `partitions`: those for `tenant` or, with the default tenant, all.
pub(crate) async fn read(
    store: &dyn Read,
    consumer: &str,
    tenant: &Tenant,
    partitions: Partitions,
) -> Result<BTreeMap<Tenant, ByPartition>, Error> {
    let entries = store.entries(Table::Marks, KeyRange::prefix(&prefix(consumer, tenant)), usize::MAX).await?;
    let mut all = BTreeMap::<_, ByPartition>::new();
    for entry in &entries {
        let (tenant, partition, author, mark) = parse(entry, prefix(consumer, &Tenant::DEFAULT).len())?;
        if partitions.has(partition) {
            let marks = all.entry(tenant).or_default().entry(partition).or_default();
            *if author == Author::Move { &mut marks.of_move } else { &mut marks.of_runner } = Some(mark);
        }
    }
    Ok(all)
}

fn parse((key, value): &Entry, prefix_bytes: usize) -> Result<(Tenant, Partition, Author, Mark), Error> {
    let rest = &key[prefix_bytes..];
    // A key that is not as it would be written again could never be expected by a commit.
    let unreadable = || Error::Unreadable("the key of a mark".into());
    let &[index, author] = tenant::bare(rest) else { return Err(unreadable()) };
    let author = [Author::Runner, Author::Move].into_iter().find(|known| *known as u8 == author);
    let author = author.filter(|_| usize::from(index) < Partition::COUNT).ok_or_else(unreadable)?;
    Ok((Tenant::of(rest), Partition::numbered(index), author, codec::decode_exact(value)?))
}
