//! The queue of things to do at a time. An entry is all key, and keys sort by time.

use super::claim;
use crate::domain::key::{Key, bytes_of};
use crate::store::partition::Partition;
use crate::store::port::{Commit, Table};
use crate::{Timestamp, Version};

pub(super) struct Due<'a> {
    pub(super) at: Timestamp,
    pub(super) task: Task<'a>,
}

pub(super) enum Task<'a> {
    /// `set_by` tells a deadline from the one that it replaced.
    Deadline {
        saga: &'a [u8],
        name: &'a str,
        set_by: Version,
    },
    ForgetClaim(&'a [u8]),
    Schedule(&'a [u8]),
}

impl<'a> Due<'a> {
    pub(super) fn first_key_at(at: Timestamp) -> Vec<u8> {
        bytes_of(&at.unix_micros())
    }

    pub(super) fn time_of(key: &[u8]) -> Option<Timestamp> {
        i64::read(key.get(..8)?).map(Timestamp::from_unix_micros)
    }

    pub(super) fn parse(key: &'a [u8]) -> Option<Self> {
        let task = match key.get(8..)? {
            [b'd', rest @ ..] => {
                let (set_by, rest) = rest.split_first_chunk()?;
                let (name, saga) = rest.split_at(rest.iter().position(|byte| *byte == 0)?);
                let set_by = Version::new(u64::from_be_bytes(*set_by));
                Task::Deadline { saga: &saga[1..], name: str::from_utf8(name).ok()?, set_by }
            }
            [b'c', claim @ ..] => Task::ForgetClaim(claim),
            [b's', name @ ..] => Task::Schedule(name),
            _ => return None,
        };
        Some(Self { at: Self::time_of(key)?, task })
    }

    /// That of the stream which it belongs to, whose holder both adds and fires it.
    pub(super) fn partition(&self) -> Partition {
        Partition::of(match self.task {
            Task::Deadline { saga: name, .. } | Task::Schedule(name) => name,
            Task::ForgetClaim(key) => claim::stream_of(key),
        })
    }

    pub(super) fn add_to(&self, commit: &mut Commit) {
        commit.put(Table::Due, self.key(), Vec::new());
    }

    pub(super) fn remove_in(&self, commit: &mut Commit) {
        commit.delete(Table::Due, self.key());
    }

    fn key(&self) -> Vec<u8> {
        let at = &Self::first_key_at(self.at)[..];
        match self.task {
            Task::Deadline { saga, name, set_by } => {
                [at, b"d", &set_by.get().to_be_bytes(), name.as_bytes(), &[0], saga].concat()
            }
            Task::ForgetClaim(claim) => [at, b"c", claim].concat(),
            Task::Schedule(name) => [at, b"s", name].concat(),
        }
    }
}
