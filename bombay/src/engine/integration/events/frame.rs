//! The frames between an outbox and an inbox. Their field names and variants are the wire format.

use serde::{Deserialize, Serialize};

use super::receipts::{Audit, Floor, MAX_RECEIPTS, Receipt};
use crate::bus::stream::check_name;
use crate::domain::codec::{self, MAX_BYTES};
use crate::domain::tenant::Tenant;
use crate::engine::integration::envelope::{MAX_FRAME_BYTES, Trace, VERSION, check_sender, read};
use crate::{Error, Timestamp};

/// The bytes that a frame's messages may take together. The rest is left for the frame's own fields and its receipts.
pub(super) const MAX_MESSAGES_BYTES: usize = MAX_FRAME_BYTES - 4_096 - 128 * MAX_RECEIPTS;
pub(super) const MAX_MESSAGES: usize = 256;
const MAX_EVENTS: usize = 64;
const MAX_KEY_BYTES: usize = 1_024;

#[derive(Serialize, Deserialize)]
pub(super) struct Frame {
    v: u32,
    pub(super) from: String,
    pub(super) messages: Vec<Message>,
    /// A producer of the first release sends none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) audit: Option<Audit>,
}

/// The integration events that one domain event became for one receiver.
#[derive(Serialize, Deserialize)]
pub(super) struct Message {
    #[serde(with = "serde_bytes")]
    pub(super) key: Vec<u8>,
    /// The key has the tenant's name too, for a receiver that takes the events of all tenants as one.
    #[serde(default, skip_serializing_if = "Tenant::is_default")]
    pub(super) tenant: Tenant,
    /// The number that orders the messages of one key. The numbers start at 1, and may have gaps.
    pub(super) sequence: u64,
    /// The event's position in the producer's log. A producer whose store has gone back uses a sequence number again
    /// for a new event, which is known as new by this, or else by its time and its logical clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) position: Option<u64>,
    pub(super) time: Timestamp,
    pub(super) events: Vec<Event>,
    #[serde(default)]
    pub(super) hlc: u64,
    #[serde(default)]
    pub(super) trace: Option<Trace>,
}

/// One integration event. The inbox stores it in this form too, so its fields are also a stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct Event {
    pub(super) name: String,
    #[serde(with = "serde_bytes")]
    pub(super) body: Vec<u8>,
}

/// What has become of a frame. Its messages are named by their indices.
#[derive(Default, Serialize, Deserialize)]
pub(in crate::engine::integration) struct Acknowledged {
    /// The messages that were ignored, because a later message of their key had come.
    pub(super) older: Vec<usize>,
    /// Those that must be sent again later, because their tenant cannot take them now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) deferred: Vec<usize>,
    /// A receipt from each of the receiver's databases that has stored something.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) receipts: Vec<Receipt>,
    /// Set if the receiver has lost what it once acknowledged. The frame has then not been taken, and the producer must
    /// go back to these floors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) go_back_to: Option<Vec<Floor>>,
}

impl Frame {
    pub(super) fn write(from: &str, messages: Vec<Message>, audit: Audit) -> Result<Vec<u8>, Error> {
        codec::encode(&Self { v: VERSION, from: from.into(), messages, audit: Some(audit) })
    }

    pub(super) fn read(bytes: &[u8]) -> Result<Self, Error> {
        let frame: Self = read(bytes)?;
        check_sender(&frame.from)?;
        frame.audit.iter().try_for_each(Audit::check)?;
        if frame.messages.len() > MAX_MESSAGES {
            return Err(Error::TooMany(MAX_MESSAGES));
        }
        frame.messages.iter().try_for_each(Message::check)?;
        Ok(frame)
    }
}

impl Message {
    /// Checks that the message is within the limits of the wire format. The outbox checks before it sends, or it would
    /// for ever resend a message that no inbox takes.
    pub(super) fn check(&self) -> Result<(), Error> {
        let invalid = |rule: &str| Err(Error::Invalid(rule.into()));
        match self.events.iter().map(|event| event.body.len()).sum() {
            bytes if bytes > MAX_BYTES => Err(Error::TooLarge(bytes)),
            _ if self.events.len() > MAX_EVENTS => Err(Error::TooMany(MAX_EVENTS)),
            _ if self.events.is_empty() => invalid("a message has at least one event"),
            _ if self.sequence == 0 => invalid("a sequence starts at 1"),
            _ if !(1..=MAX_KEY_BYTES).contains(&self.key.len()) => invalid("a key is 1 to 1,024 bytes"),
            _ if self.events.iter().any(|event| check_name(&event.name).is_err()) => {
                invalid("an event's name is 1 to 64 letters, digits, `_`, `-` or `.`")
            }
            _ => Ok(()),
        }
    }

    /// An upper bound on the bytes of the encoded message.
    pub(super) fn size(&self) -> usize {
        256 + self.key.len()
            + self.tenant.prefix().len()
            + self.events.iter().map(|event| 96 + event.body.len()).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::metadata::Lineage;

    #[test]
    fn a_message_takes_no_more_than_its_size_and_the_largest_fits_a_frame() {
        for (events, bytes) in [(1, 0), (1, MAX_BYTES), (MAX_EVENTS, MAX_BYTES / MAX_EVENTS)] {
            let message = Message {
                tenant: Tenant::named(&"t".repeat(128)).unwrap(),
                position: Some(u64::MAX),
                key: vec![b'k'; MAX_KEY_BYTES],
                sequence: u64::MAX,
                time: Timestamp::MAX,
                events: (0..events).map(|_| Event { name: "n".repeat(64), body: vec![0; bytes] }).collect(),
                hlc: u64::MAX,
                trace: Some(Lineage { depth: u32::MAX, ..Lineage::default() }.into()),
            };
            assert!(codec::encode(&message).unwrap().len() <= message.size() && message.size() <= MAX_MESSAGES_BYTES);
            assert!(Frame::read(&Frame::write(&"f".repeat(64), vec![message], Audit::largest()).unwrap()).is_ok());
        }
    }
}
