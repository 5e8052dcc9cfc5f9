//! The frames between an outbox and an inbox. Their field names and variants are the wire format.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteArray;

use crate::bus::lineage;
use crate::bus::stream::check_name;
use crate::domain::codec::{self, MAX_BYTES};
use crate::domain::metadata::Lineage;
use crate::domain::tenant::Tenant;
use crate::{Error, Timestamp};

const VERSION: u32 = 1;
const MAX_FRAME_BYTES: usize = 2 << 20;
/// The bytes that a frame's messages may take together. The rest is left for the frame's own fields.
pub(super) const MAX_MESSAGES_BYTES: usize = MAX_FRAME_BYTES - 256;
pub(super) const MAX_MESSAGES: usize = 256;
const MAX_EVENTS: usize = 64;
const MAX_KEY_BYTES: usize = 1_024;

#[derive(Serialize, Deserialize)]
pub(super) struct Frame {
    v: u32,
    pub(super) from: String,
    pub(super) messages: Vec<Message>,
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
    /// for a new event, but never a position.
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

#[derive(Serialize, Deserialize)]
pub(super) struct Trace {
    correlation_id: ByteArray<16>,
    trace_id: ByteArray<16>,
    span_id: ByteArray<8>,
    #[serde(default)]
    depth: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Answer {
    Acknowledged(Acknowledged),
    Unacknowledged { code: String, text: String },
}

/// The messages of a frame that have not taken effect, by their indices.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Acknowledged {
    /// Those that were ignored, because a later message of their key had come.
    pub(super) older: Vec<usize>,
    /// Those that must be sent again later, because their tenant cannot take them now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) deferred: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
struct Reply {
    v: u32,
    answer: Answer,
}

impl Frame {
    pub(super) fn write(from: &str, messages: Vec<Message>) -> Result<Vec<u8>, Error> {
        codec::encode(&Self { v: VERSION, from: from.into(), messages })
    }

    pub(super) fn read(bytes: &[u8]) -> Result<Self, Error> {
        let frame: Self = read(bytes)?;
        check_name(&frame.from).map_err(|_| Error::Invalid("`from` is not the name of a service".into()))?;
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

    /// The lineage of the note that stores this message. The note has no cause in this log, but it continues the
    /// producer's depth, so that a loop between services runs into the limit on the length of a chain of causes.
    pub(super) fn lineage(&self) -> Lineage {
        let Some(Trace { correlation_id, trace_id, span_id, depth }) = &self.trace else { return lineage::root(None) };
        let (correlation, trace) = (u128::from_be_bytes(**correlation_id), u128::from_be_bytes(**trace_id));
        Lineage {
            correlation,
            cause: None,
            depth: depth.saturating_add(1),
            trace: (trace != correlation).then_some(trace),
            span: u64::from_be_bytes(**span_id),
            import: None,
        }
    }
}

impl From<Lineage> for Trace {
    fn from(Lineage { correlation, depth, trace, span, .. }: Lineage) -> Self {
        Self {
            correlation_id: correlation.to_be_bytes().into(),
            trace_id: trace.unwrap_or(correlation).to_be_bytes().into(),
            span_id: span.to_be_bytes().into(),
            depth,
        }
    }
}

impl Answer {
    pub(super) fn write(outcome: Result<Acknowledged, Error>) -> Vec<u8> {
        let answer = match outcome {
            Ok(acknowledged) => Self::Acknowledged(acknowledged),
            Err(error) => {
                Self::Unacknowledged { code: code(&error).into(), text: format!("{:.512}", error.to_string()) }
            }
        };
        // Encoding cannot fail, since a reply holds none of the application's types.
        codec::encode(&Reply { v: VERSION, answer }).unwrap_or_default()
    }

    pub(super) fn read(bytes: &[u8]) -> Result<Self, Error> {
        read(bytes).map(|reply: Reply| reply.answer)
    }
}

fn code(error: &Error) -> &'static str {
    match error {
        Error::Unreadable(_) | Error::TooDeep => "UNREADABLE",
        Error::NewerFormat { .. } => "NEWER_FORMAT",
        Error::TooLarge(_) => "TOO_LARGE",
        Error::TooMany(_) => "TOO_MANY",
        Error::Invalid(_) => "INVALID",
        Error::Denied(_) => "DENIED",
        Error::Busy => "BUSY",
        Error::TimedOut => "TIMED_OUT",
        _ => "UNAVAILABLE",
    }
}

/// Decodes a frame or a reply. The version is read first, so that a frame from a newer release is reported as newer and
/// not as unreadable.
fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        v: u32,
    }

    if bytes.len() > MAX_FRAME_BYTES {
        return Err(Error::TooLarge(bytes.len()));
    }
    match codec::decode_as(bytes, "the frame")? {
        Versioned { v: VERSION } => codec::decode_as(bytes, "the frame"),
        Versioned { v: 0 } => Err(Error::Unreadable("the frame: its versions start at 1".into())),
        Versioned { v: found } => Err(Error::NewerFormat { found, supported: VERSION }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert!(Frame::read(&Frame::write(&"f".repeat(64), vec![message]).unwrap()).is_ok());
        }
    }
}
