//! One event with its attachments. It is stored and sent as its text, because that is what was signed.

use alloc::string::String;
use alloc::vec::Vec;
use core::str::FromStr;

use serde::{Deserialize, Serialize};

use super::body::{Body, hexadecimal};
use super::primitives::LENGTH;
use super::{Digest, List, MAX_KEYS, Prefix, PublicKey, Signature, attachments};

const START: &str = r#"{"v":"KERI10JSON"#;
const DIGEST_AT: usize = r#"{"v":"KERI10JSON000000_","t":"icp","d":""#.len();
const PREFIX_AT: usize = DIGEST_AT + LENGTH + r#"","i":""#.len();
const MAX_BYTES: usize = 64 * 1024;

/// A message in good form, which may still be forged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub struct Message {
    pub said: Digest,
    pub prefix: Prefix,
    pub sn: u64,
    pub kind: Kind,
    pub signatures: Vec<Signature>,
    text: String,
    event_length: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Inception { keys: Establishment, establishment_only: bool, anchors: bool },
    Rotation { prior: Digest, keys: Establishment },
    Interaction { prior: Digest },
    Delegated,
}

/// The keys that an inception or rotation puts in control, and the digests of those that may follow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Establishment {
    pub threshold: Threshold,
    pub keys: List<PublicKey>,
    pub next_threshold: Threshold,
    pub next: List<Digest>,
    pub witnessed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threshold {
    Count(u64),
    Weighted,
}

/// Why a text is not a message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("a message begins with `{START}`, its size in 6 hexadecimal digits and `_`; only KERI 1.0 in JSON is read")]
    Version,
    #[error("the message has over {MAX_BYTES} bytes")]
    TooLong,
    #[error("the event should take {0} bytes, and the message does not divide there")]
    Size(u64),
    #[error("the event cannot be read: {0}")]
    Json(String),
    #[error("the event does not have exactly the fields of its type, in KERI's order and without spaces")]
    Layout,
    #[error("{0:?} is not a type of key event")]
    Type(String),
    #[error("the event has no `{0}`")]
    Missing(&'static str),
    #[error("`{0}` is not a hexadecimal number below 2^64")]
    Number(&'static str),
    #[error("{text:?} is not {expected}")]
    Primitive { text: String, expected: &'static str },
    #[error("there are over {MAX_KEYS} {0}")]
    TooMany(&'static str),
    #[error("attachments with the code {0:?} are not supported; give each message as a text of its own")]
    Attachment(String),
    #[error("signatures with the code {0:?} are not supported; only Ed25519 is")]
    SignatureCode(String),
    #[error("an attachment is cut short, or is not base64")]
    DamagedAttachment,
}

impl Message {
    /// The JSON that the signatures cover.
    pub fn event(&self) -> &str {
        &self.text[..self.event_length]
    }

    /// Whether `said` is the digest of the event, with `#` in each place where that digest stands.
    pub fn addresses_itself(&self) -> bool {
        let (event, blank) = (self.event().as_bytes(), &[b'#'; LENGTH][..]);
        let named_by_it = matches!(self.kind, Kind::Inception { .. }) && self.prefix.is_digest();
        let prefix = if named_by_it { blank } else { self.prefix.as_str().as_bytes() };
        let between = &event[DIGEST_AT + LENGTH..PREFIX_AT];
        self.said.is_of(&[&event[..DIGEST_AT], blank, between, prefix, &event[PREFIX_AT + LENGTH..]])
    }
}

impl FromStr for Message {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        if text.len() > MAX_BYTES {
            return Err(Malformed::TooLong);
        }
        let size = text.strip_prefix(START).and_then(|rest| rest.get(..8)?.strip_suffix("_\""));
        let size = size.and_then(hexadecimal).ok_or(Malformed::Version)?;
        let (event, attached) = text.split_at_checked(size as usize).ok_or(Malformed::Size(size))?;
        if !event.ends_with('}') {
            return Err(Malformed::Size(size));
        }
        let body = Body::read(event)?;
        Ok(Self {
            said: body.d,
            prefix: body.i,
            sn: body.sn()?,
            kind: body.kind()?,
            signatures: attachments::signatures(attached)?,
            text: text.into(),
            event_length: event.len(),
        })
    }
}

impl TryFrom<String> for Message {
    type Error = Malformed;

    fn try_from(text: String) -> Result<Self, Malformed> {
        text.parse()
    }
}

impl From<Message> for String {
    fn from(message: Message) -> Self {
        message.text
    }
}
