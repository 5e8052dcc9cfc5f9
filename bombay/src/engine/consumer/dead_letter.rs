//! A dead letter as it is stored. Its key is the consumer's name and the record's position; the record stays in the
//! log.

use serde::{Deserialize, Serialize};

use crate::domain::codec;
use crate::domain::sender::Facts;
use crate::domain::tenant::Tenant;
use crate::engine::context::residence;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, Table};
use crate::{Error, Position, Timestamp};

/// The prefix of the name under which a live view stores a dead letter for a row that it cannot show. That name takes
/// the place of a consumer's.
pub(crate) const VIEW: &str = "view:";
const MAX_REASON_BYTES: usize = 2_048;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredDeadLetter {
    /// The ordering key whose later records wait behind this dead letter, if they do.
    #[serde(with = "serde_bytes")]
    pub(crate) parks: Option<Vec<u8>>,
    /// The node that holds this partition retries the dead letter.
    pub(crate) partition: Partition,
    #[serde(default, skip_serializing_if = "Tenant::is_default")]
    pub(crate) tenant: Tenant,
    pub(crate) reason: String,
    pub(crate) time: Timestamp,
    /// How often the record was tried. This is zero while it has only waited behind another dead letter.
    pub(crate) attempts: u32,
    pub(crate) retry_at: Option<Timestamp>,
    /// Set if the program lacked something that another release may have. The record is then tried again at each start.
    #[serde(default = "Lack::unstated")]
    pub(crate) lacks: Option<Lack>,
    /// In a view's letter, someone to whom the row could not be shown. A retry renders it for the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) viewer: Option<Box<Viewer>>,
}

/// A principal of the service. The fields are the stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Viewer {
    pub(crate) id: String,
    pub(crate) scopes: Vec<String>,
    pub(crate) facts: Facts,
}

/// What a program could not work out from a record. The variants are the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Lack {
    /// Its content, or that of something which it leads to: an event, a command or a deadline of another release.
    Content,
    /// Even its ordering key. The later records of its stream wait for it, since they may well have the same key.
    Key {
        /// The partitions whose checkpoints had passed the record. If its key is in one of them, it has been handled.
        passed: Partitions,
    },
    /// The letter is from the first release, which does not store this field.
    #[serde(skip)]
    Unstated,
}

impl Lack {
    fn unstated() -> Option<Self> {
        Some(Self::Unstated)
    }
}

impl StoredDeadLetter {
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Error> {
        let letter: Self = codec::decode(bytes)?;
        if letter.lacks != Some(Lack::Unstated) {
            return Ok(letter);
        }
        // Only the words of the first release's errors tell whether it could not read the record.
        let says = |words: &str| letter.reason.contains(words);
        let was_unreadable = (says("cannot read ") && says("(at position ")) || says("the bus does not route ");
        Ok(Self { lacks: was_unreadable.then_some(Lack::Content), ..letter })
    }

    pub(super) fn lacks_key(&self) -> bool {
        matches!(self.lacks, Some(Lack::Key { .. }))
    }

    /// Counts an attempt that has failed, where the release now `lacks` this.
    pub(super) fn count_attempt(&mut self, lacks: Option<Lack>) {
        // The attempts of a release that could not read the record do not use up the retries of one that can.
        self.attempts = if self.lacks.is_some() && lacks.is_none() { 1 } else { self.attempts.saturating_add(1) };
        self.lacks = lacks;
    }

    /// `retry_at` as a time to show to people, since "at once" is stored as `Timestamp::MIN`.
    pub(crate) fn next_try(&self) -> Option<Timestamp> {
        self.retry_at.map(|at| at.max(self.time))
    }

    pub(crate) fn store(mut self, consumer: &str, position: Position, commit: &mut Commit) -> Result<(), Error> {
        self.reason.truncate(self.reason.floor_char_boundary(MAX_REASON_BYTES));
        residence::fence(&self.tenant, commit);
        commit.put(Table::DeadLetters, key(consumer, position), codec::encode(&self)?);
        Ok(())
    }
}

/// The view and the row's key, if `consumer` is the name in a view's dead letter.
#[cfg(feature = "service")]
pub(crate) fn row_of_view(consumer: &str) -> Option<(&str, &str)> {
    consumer.strip_prefix(VIEW)?.split_once('/')
}

/// The reason in a view's dead letter.
#[cfg(feature = "service")]
pub(crate) fn unrendered(cause: &str) -> String {
    format!("the row cannot be rendered: {cause}")
}

pub(crate) fn prefix(consumer: &str) -> Vec<u8> {
    [consumer.as_bytes(), &[0]].concat()
}

pub(crate) fn key(consumer: &str, position: Position) -> Vec<u8> {
    [&prefix(consumer)[..], &position.get().to_be_bytes()].concat()
}

pub(crate) fn parse_key(key: &[u8]) -> Result<(&str, Position), Error> {
    let parts = || {
        let (prefix, position) = key.split_last_chunk()?;
        Some((str::from_utf8(prefix.strip_suffix(&[0])?).ok()?, Position::new(u64::from_be_bytes(*position))))
    };
    parts().ok_or_else(|| Error::Unreadable("the key of a dead letter".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_letter_of_the_first_release_is_tried_again_only_if_its_record_was_unreadable() {
        let lacks = |reason: &str| {
            let stored =
                serde_json::json!({ "parks": null, "partition": 1, "reason": reason, "time": 0, "attempts": 9 });
            StoredDeadLetter::decode(&codec::encode(&stored).unwrap()).unwrap().lacks
        };
        assert_eq!(
            lacks("cannot read version 2 of the event `Sold`: it was written by newer code (at position 1)"),
            Some(Lack::Content)
        );
        assert_eq!(lacks(r#"`Hold` to order : the bus does not route "Hold" to "order""#), Some(Lack::Content));
        assert_eq!(lacks("cannot read the template of the letter"), None);
    }
}
