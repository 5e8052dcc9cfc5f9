//! A dead letter as it is stored: a consumer's name and a position in the log, and why.

use serde::{Deserialize, Serialize};

use crate::domain::codec;
use crate::store::partition::Partition;
use crate::store::port::{Commit, Table};
use crate::{Error, Position, Timestamp};

/// How the name starts under which a live view files a row that it cannot show. No consumer has it.
pub(in crate::engine) const VIEW: &str = "view:";
const MAX_REASON_BYTES: usize = 2_048;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::engine) struct Letter {
    /// The lane that it holds up, if any.
    #[serde(with = "serde_bytes")]
    pub(in crate::engine) parks: Option<Vec<u8>>,
    /// Whose holder retries it.
    pub(in crate::engine) partition: Partition,
    pub(in crate::engine) reason: String,
    pub(in crate::engine) time: Timestamp,
    /// Zero while it has only waited behind another.
    pub(in crate::engine) attempts: u32,
    pub(in crate::engine) retry_at: Option<Timestamp>,
}

impl Letter {
    /// `retry_at` as a time to show: "at once" is stored as the earliest time there is.
    pub(in crate::engine) fn next_try(&self) -> Option<Timestamp> {
        self.retry_at.map(|at| at.max(self.time))
    }

    pub(in crate::engine) fn store(
        mut self,
        consumer: &str,
        position: Position,
        commit: &mut Commit,
    ) -> Result<(), Error> {
        self.reason.truncate(self.reason.floor_char_boundary(MAX_REASON_BYTES));
        commit.put(Table::DeadLetters, key(consumer, position), codec::encode(&self)?);
        Ok(())
    }
}

pub(in crate::engine) fn prefix(consumer: &str) -> Vec<u8> {
    [consumer.as_bytes(), &[0]].concat()
}

pub(in crate::engine) fn key(consumer: &str, position: Position) -> Vec<u8> {
    [&prefix(consumer)[..], &position.get().to_be_bytes()].concat()
}

pub(in crate::engine) fn parse_key(key: &[u8]) -> Result<(&str, Position), Error> {
    let parts = || {
        let (prefix, position) = key.split_last_chunk()?;
        Some((str::from_utf8(prefix.strip_suffix(&[0])?).ok()?, Position::new(u64::from_be_bytes(*position))))
    };
    parts().ok_or_else(|| Error::Unreadable("the key of a dead letter".into()))
}
