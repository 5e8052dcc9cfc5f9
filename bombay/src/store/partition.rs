//! Divides all streams into 64 partitions by a hash of their names. A partition is what a node holds a lease on.
//!
//! Partition numbers are stored, so neither the hash nor the count may change.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::domain::tenant;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Partition(u8);

impl Partition {
    pub(crate) const COUNT: usize = 64;

    pub(crate) fn of(name: &[u8]) -> Self {
        Self::of_bare(tenant::bare(name)).shifted(tenant::name_in(name))
    }

    /// The partition of a key in the default tenant.
    pub(crate) fn of_bare(key: &[u8]) -> Self {
        Self((xxh3_64(key) % Self::COUNT as u64) as u8)
    }

    /// Where the keys that the default tenant has in this partition lie for the `tenant` with this name. So an id that
    /// all tenants use is spread over the nodes, and keys that share a partition still do once their tenant has a name.
    pub(crate) fn shifted(self, tenant: Option<impl AsRef<[u8]>>) -> Self {
        tenant.map_or(self, |name| Self(((self.index() + Self::of_bare(name.as_ref()).index()) % Self::COUNT) as u8))
    }

    pub(crate) fn numbered(index: u8) -> Self {
        Self(index % Self::COUNT as u8)
    }

    pub(crate) fn index(self) -> usize {
        usize::from(self.0) % Self::COUNT
    }
}

/// A set of partitions, with one bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Partitions(u64);

impl Partitions {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const ALL: Self = Self(u64::MAX);

    pub(crate) fn has(self, partition: Partition) -> bool {
        self.has_all(partition.into())
    }

    pub(crate) fn has_all(self, others: Self) -> bool {
        others.without(self) == Self::NONE
    }

    pub(crate) fn intersection(self, others: Self) -> Self {
        Self(self.0 & others.0)
    }

    pub(crate) fn union(self, others: Self) -> Self {
        Self(self.0 | others.0)
    }

    pub(crate) fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Partition> {
        (0..Partition::COUNT as u8).map(Partition).filter(move |partition| self.has(*partition))
    }
}

impl From<Partition> for Partitions {
    fn from(partition: Partition) -> Self {
        Self(1 << partition.index())
    }
}

impl FromIterator<Partition> for Partitions {
    fn from_iter<I: IntoIterator<Item = Partition>>(partitions: I) -> Self {
        Self(partitions.into_iter().fold(0, |all, partition| all | Self::from(partition).0))
    }
}
