//! The body of a record in the log. Its field names and variants are the stored format; format 2 lays the fields out as
//! `compact` says.

use bombay_runtime::platform;
use nexus::EventOf;
use serde::{Deserialize, Serialize};

use super::compact;
use crate::bus::answer::StoredRefusal;
use crate::bus::call::{Call, Signature};
use crate::bus::stream;
use crate::domain::codec;
use crate::domain::digest::{Digest, Lists};
use crate::domain::event::{self, Encoded};
use crate::domain::key::stored_key;
use crate::domain::metadata::Lineage;
use crate::domain::personal::{refuse_plain, stored};
use crate::domain::sender::Facts;
use crate::domain::tenant::Tenant;
use crate::store::format::Format;
use crate::store::port::{Note, Record};
use crate::{Aggregate, CommandId, Error, Event, Metadata, Position, Reason, Recorded, Timestamp, Version};

#[derive(Serialize, Deserialize)]
pub(crate) struct Body {
    #[serde(rename = "n")]
    pub(crate) name: String,
    /// The schema version of the event, which tells how to decode `payload`.
    #[serde(rename = "v")]
    pub(crate) schema: u32,
    #[serde(rename = "p", with = "serde_bytes")]
    pub(crate) payload: Vec<u8>,
    #[serde(rename = "m", with = "StoredMetadata")]
    pub(crate) metadata: Metadata,
    /// What must follow from the record: commands, deadlines or a saga's end. These are stored, so that handling the
    /// record again sends exactly the same commands.
    #[serde(rename = "x", default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) intents: Vec<StoredIntent>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Metadata")]
struct StoredMetadata {
    #[serde(rename = "t")]
    time: Timestamp,
    #[serde(rename = "h")]
    hlc: u64,
    #[serde(rename = "l")]
    lineage: Lineage,
    #[serde(rename = "c", default, skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    #[serde(rename = "i", default, skip_serializing_if = "Option::is_none")]
    command_id: Option<CommandId>,
    #[serde(rename = "p", default, skip_serializing_if = "Option::is_none")]
    principal: Option<String>,
    /// Transactions and tenants are only in format 2.
    #[serde(skip)]
    part: Option<u8>,
    #[serde(skip)]
    first_position: Option<Position>,
    #[serde(skip)]
    tenant: Tenant,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum StoredIntent {
    Send(StoredCommand),
    /// A command that has failed already, for this reason. It becomes a dead letter, and is sent only by a retry.
    Undelivered(StoredCommand, String),
    SetDeadline {
        name: String,
        at: Timestamp,
        #[serde(with = "serde_bytes")]
        payload: Vec<u8>,
    },
    CancelDeadline(String),
    Finish,
    /// A random part of the id of each command that follows from the record. It comes last, and only in format 2.
    ///
    /// It is an intent and not a field, so that a release without it fails to read the record. A node of that release
    /// can wake up after an upgrade, and would otherwise send the same commands under other ids.
    IdSeed(u64),
}

/// The payload of a note with a told command that has failed. The first release left that payload empty.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ToldTerms {
    /// Whether another release may be able to handle the command.
    pub(crate) needs_other_release: bool,
    /// The sender's facts, without which a retry could be judged otherwise than the first attempt.
    pub(crate) facts: Option<Facts>,
}

impl ToldTerms {
    pub(crate) fn read(payload: &[u8]) -> Result<Self, Error> {
        if payload.is_empty() { Ok(Self::default()) } else { codec::decode(payload) }
    }
}

/// A command that is kept to be sent later.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredCommand {
    pub(crate) target: String,
    #[serde(with = "serde_bytes")]
    pub(crate) id: Vec<u8>,
    pub(crate) command: String,
    #[serde(with = "serde_bytes")]
    pub(crate) payload: Vec<u8>,
}

impl StoredCommand {
    pub(crate) fn new(signature: &Signature, id: Vec<u8>, payload: Vec<u8>) -> Self {
        Self { target: signature.target.into(), id, command: signature.command.into(), payload }
    }

    /// Compares the contents, since a hash map is encoded in another order each time.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let content = |command: &Self| Digest::of(&command.payload, Lists::Ordered);
        (&self.target, &self.id, &self.command) == (&other.target, &other.id, &other.command)
            && content(self) == content(other)
    }

    pub(crate) fn of(call: &Call) -> Self {
        Self::new(call.signature(), call.target_id_bytes().to_vec(), call.payload().to_vec())
    }
}

/// The payload of a note that a deadline has fired.
#[derive(Serialize, Deserialize)]
pub(crate) struct FiredDeadline {
    pub(crate) at: Timestamp,
    /// The version of the saga's event that set the deadline.
    pub(crate) set_by: Version,
    #[serde(with = "serde_bytes")]
    pub(crate) payload: Vec<u8>,
}

/// The payload of a note that a saga's command was refused.
#[derive(Serialize, Deserialize)]
pub(crate) struct RefusedCommand {
    #[serde(rename = "order")]
    pub(crate) command: StoredCommand,
    pub(crate) reason: Reason<StoredRefusal>,
    /// The version of the saga's event that sent the command.
    pub(crate) sent_by: Version,
}

impl Body {
    pub(crate) fn of(record: &Record) -> Result<Self, Error> {
        let unreadable = |cause| Error::Unreadable(format!("the record at position {}: {cause}", record.position));
        let mut body = Self::decode(&record.body).map_err(unreadable)?;
        body.metadata.tenant = Tenant::of(&record.stream);
        Ok(body)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Error> {
        if compact::is_compact(bytes) { compact::decode(bytes) } else { codec::decode(bytes) }
    }

    pub(crate) fn encode(&self, format: Format) -> Result<Vec<u8>, Error> {
        let bytes = if format >= Format::Two { compact::encode(self) } else { codec::encode(self) }?;
        refuse_plain(&bytes).map(|()| bytes)
    }

    /// Splits `encoded` into the body to store and the event to apply.
    pub(crate) fn of_event<E>(encoded: Encoded<E>, metadata: Metadata) -> (Self, E) {
        let Encoded { kind, payload, event } = encoded;
        (Self { schema: kind.version, ..Self::new(kind.name, payload, metadata) }, event)
    }

    pub(crate) fn new(name: &str, payload: Vec<u8>, metadata: Metadata) -> Self {
        Self { name: name.into(), schema: 1, payload, metadata, intents: Vec::new() }
    }

    /// Adds a [`StoredIntent::IdSeed`] to the body of a record that sends commands, if `format` has those.
    pub(crate) fn with_id_seed(mut self, format: Format) -> Self {
        self.intents.extend((format >= Format::Two).then(|| StoredIntent::IdSeed(platform::random_u64() >> 32)));
        self
    }

    /// The number that stands in the ids of the record's commands. Where none is stored, that is its first position.
    pub(crate) fn id_seed(&self, position: Position) -> u64 {
        match self.intents.last() {
            Some(StoredIntent::IdSeed(seed)) => *seed,
            _ => self.first_position(position).get(),
        }
    }

    /// The position that the record, which is now at `position`, was first stored at. No move changes it.
    pub(crate) fn first_position(&self, position: Position) -> Position {
        self.metadata.first_position.unwrap_or(position)
    }

    pub(crate) fn into_note(self, stream: Vec<u8>, format: Format) -> Result<Note, Error> {
        Ok(Note { stream, body: self.encode(format)? })
    }

    pub(crate) fn event<E: Event>(&self) -> Result<E, Error> {
        event::decode(&self.name, self.schema, &self.payload)
    }
}

/// The start of an encoded value as JSON, for a line that an operator reads.
pub(crate) fn brief(value: &[u8]) -> String {
    if stored::has_any(value) {
        return format!("{} bytes, with personal values", value.len());
    }
    let json = codec::tree(value).ok().and_then(|tree| serde_json::to_string(&tree).ok());
    json.map_or_else(|| format!("{} bytes", value.len()), |json| format!("{json:.200}"))
}

/// Decodes an event of the aggregate `A`, with its id and its place in the log.
pub(crate) fn recorded<A: Aggregate>(record: &Record) -> Result<Recorded<A>, Error> {
    let body = Body::of(record)?;
    Ok(Recorded {
        id: stored_key(stream::parts(&record.stream)?.id)?,
        event: body.event::<EventOf<A>>().map_err(|error| error.at(record.position))?,
        version: record.version,
        position: record.position,
        metadata: body.metadata,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_release_cannot_read_a_record_whose_commands_it_would_give_other_ids() {
        #[derive(Deserialize)]
        enum ReleasedIntent {
            Finish,
        }
        #[derive(Deserialize)]
        struct ReleasedBody {
            #[serde(rename = "x")]
            _intents: Vec<ReleasedIntent>,
        }
        let is_read = |format| {
            let body =
                Body { intents: vec![StoredIntent::Finish], ..Body::new("Ended", Vec::new(), Metadata::default()) };
            codec::decode::<ReleasedBody>(&body.with_id_seed(format).encode(format).unwrap()).is_ok()
        };
        assert_eq!([is_read(Format::One), is_read(Format::Two)], [true, false]);
    }
}
