//! The due queue: a table of things to do at a given time. An entry's key starts with the time, so a scan meets
//! the earliest entry first. Only the time limit of a call has a value.

use crate::domain::key::{Key, bytes_of};
use crate::store::port::{Commit, Table};
use crate::{Timestamp, Version};

pub(crate) struct DueEntry<'a> {
    pub(crate) at: Timestamp,
    pub(crate) task: DueTask<'a>,
}

pub(crate) enum DueTask<'a> {
    /// Fire a deadline of the saga with this stream. `set_by` is the version of the saga's event that set it, which
    /// tells it apart from an earlier deadline of the same name.
    Deadline { saga: &'a [u8], name: &'a str, set_by: Version },
    /// Delete the idempotency record with this key.
    ExpireIdempotencyRecord(&'a [u8]),
    /// Tick the schedule with this name.
    Schedule(&'a [u8]),
    /// Give up the call with this command id, which the saga or workflow instance with the stream `sender` has made.
    GiveUp { sender: &'a [u8], id: &'a str },
    /// Look at the blob whose record has this key.
    Blob(&'a [u8]),
    /// Look at the accumulator whose head has this key.
    Accumulator(&'a [u8]),
}

impl<'a> DueEntry<'a> {
    pub(crate) fn first_key_at(at: Timestamp) -> Vec<u8> {
        bytes_of(&at.unix_micros())
    }

    pub(crate) fn time_of(key: &[u8]) -> Option<Timestamp> {
        i64::read(key.get(..8)?).map(Timestamp::from_unix_micros)
    }

    pub(crate) fn parse(key: &'a [u8]) -> Option<Self> {
        let task = match key.get(8..)? {
            [b'd', rest @ ..] => {
                let (set_by, rest) = rest.split_first_chunk()?;
                let (name, saga) = split_text(rest)?;
                DueTask::Deadline { saga, name, set_by: Version::new(u64::from_be_bytes(*set_by)) }
            }
            [b'g', rest @ ..] => split_text(rest).map(|(id, sender)| DueTask::GiveUp { sender, id })?,
            [b'c', record @ ..] => DueTask::ExpireIdempotencyRecord(record),
            [b's', name @ ..] => DueTask::Schedule(name),
            [b'b', record @ ..] => DueTask::Blob(record),
            [b'a', head @ ..] => DueTask::Accumulator(head),
            _ => return None,
        };
        Some(Self { at: Self::time_of(key)?, task })
    }

    /// The stream, record or schedule that the entry is about, with its tenant's prefix. It is how the entry's key
    /// ends.
    pub(crate) fn subject(&self) -> &'a [u8] {
        match self.task {
            DueTask::Deadline { saga: subject, .. }
            | DueTask::GiveUp { sender: subject, .. }
            | DueTask::ExpireIdempotencyRecord(subject)
            | DueTask::Schedule(subject)
            | DueTask::Blob(subject)
            | DueTask::Accumulator(subject) => subject,
        }
    }

    pub(crate) fn add_to(&self, commit: &mut Commit) {
        commit.put(Table::Due, self.key(), Vec::new());
    }

    pub(crate) fn remove_in(&self, commit: &mut Commit) {
        commit.delete(Table::Due, self.key());
    }

    pub(crate) fn key(&self) -> Vec<u8> {
        let at = &Self::first_key_at(self.at)[..];
        match self.task {
            DueTask::Deadline { saga, name, set_by } => {
                [at, b"d", &set_by.get().to_be_bytes(), name.as_bytes(), &[0], saga].concat()
            }
            DueTask::ExpireIdempotencyRecord(record) => [at, b"c", record].concat(),
            DueTask::Schedule(name) => [at, b"s", name].concat(),
            DueTask::Blob(record) => [at, b"b", record].concat(),
            DueTask::Accumulator(head) => [at, b"a", head].concat(),
            DueTask::GiveUp { sender, id } => [at, b"g", id.as_bytes(), &[0], sender].concat(),
        }
    }
}

/// The text before the first zero byte, and the bytes after it.
fn split_text(bytes: &[u8]) -> Option<(&str, &[u8])> {
    let (text, rest) = bytes.split_at(bytes.iter().position(|byte| *byte == 0)?);
    Some((str::from_utf8(text).ok()?, &rest[1..]))
}
