//! An [`Error`] in the form that is sent over the network: a stable code, its text, and the detail from which the
//! receiving node rebuilds it.

use ciborium::Value;
use serde::{Deserialize, Serialize};

use crate::{Error, Position};

#[derive(Serialize, Deserialize)]
pub(crate) struct WireError {
    code: String,
    text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    detail: Option<Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Coded(#[serde(with = "Codes")] Error);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Error", rename_all = "SCREAMING_SNAKE_CASE")]
enum Codes {
    InvalidId(usize),
    TooLarge(usize),
    TooDeep,
    Unstorable(String),
    Unreadable(String),
    Panicked(String),
    Handler(String),
    IdReused(String),
    Denied(String),
    Invalid(String),
    NotFound,
    UnknownCommand(String),
    TooMany(usize),
    ChainTooLong(u32),
    Busy,
    Conflict,
    TimedOut,
    GivenUp,
    Aborted,
    Parked(Position),
    Stopped { consumer: String, reason: String },
    Moved,
    Unavailable(String),
    Paused(String),
    KeyStore(String),
    Forgotten,
    Purged,
    StillNeeded(String),
    ReadOnly,
    ShutDown,
    Wiring(String),
    Locked(String),
    NoStore(String),
    NewerFormat { found: u32, supported: u32 },
    Store(String),
}

impl From<Error> for WireError {
    fn from(error: Error) -> Self {
        let text = error.to_string();
        let (code, detail) = match Value::serialized(&Coded(error)).unwrap_or(Value::Null) {
            Value::Map(mut entry) if entry.len() == 1 => {
                entry.pop().map_or((Value::Null, None), |(code, detail)| (code, Some(detail)))
            }
            code => (code, None),
        };
        Self { code: code.into_text().unwrap_or_default(), text, detail }
    }
}

/// An error whose code a later release has added becomes [`Error::Handler`], with its text.
impl From<WireError> for Error {
    fn from(WireError { code, text, detail }: WireError) -> Self {
        let coded = match detail {
            Some(detail) => Value::Map(vec![(code.into(), detail)]),
            None => code.into(),
        };
        coded.deserialized().map_or(Self::Handler(text), |Coded(error)| error)
    }
}
