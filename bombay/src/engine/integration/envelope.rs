//! What all frames between services have in common. The field names and variants here are the wire format.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteArray;

use crate::Error;
use crate::bus::lineage;
use crate::bus::stream::check_name;
use crate::domain::codec;
use crate::domain::metadata::Lineage;

pub(super) const VERSION: u32 = 1;
pub(super) const MAX_FRAME_BYTES: usize = 2 << 20;
pub(super) const TIMED_OUT: &str = "TIMED_OUT";

/// A request, with the name of the service that makes it.
#[derive(Serialize, Deserialize)]
pub(super) struct Asked<R> {
    v: u32,
    pub(super) from: String,
    pub(super) request: R,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Answer<A> {
    Acknowledged(A),
    Unacknowledged { code: String, text: String },
}

#[derive(Serialize, Deserialize)]
struct Reply<A> {
    v: u32,
    answer: Answer<A>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Trace {
    correlation_id: ByteArray<16>,
    trace_id: ByteArray<16>,
    span_id: ByteArray<8>,
    #[serde(default)]
    depth: u32,
}

impl<R: Serialize + DeserializeOwned> Asked<R> {
    pub(super) fn write(from: &str, request: R) -> Result<Vec<u8>, Error> {
        codec::encode(&Self { v: VERSION, from: from.into(), request })
    }

    pub(super) fn read(bytes: &[u8]) -> Result<Self, Error> {
        let asked: Self = read(bytes)?;
        check_sender(&asked.from).map(|()| asked)
    }
}

pub(super) fn check_sender(from: &str) -> Result<(), Error> {
    check_name(from).map_err(|_| Error::Invalid("`from` is not the name of a service".into()))
}

impl<A: Serialize> Answer<A> {
    pub(super) fn write(outcome: Result<A, Error>) -> Vec<u8> {
        let answer = match outcome {
            Ok(answer) => Self::Acknowledged(answer),
            Err(error) => {
                Self::Unacknowledged { code: code(&error).into(), text: format!("{:.512}", error.to_string()) }
            }
        };
        // Encoding cannot fail, since a reply holds none of the application's types.
        codec::encode(&Reply { v: VERSION, answer }).unwrap_or_default()
    }
}

impl<A: DeserializeOwned> Answer<A> {
    pub(super) fn read(bytes: &[u8]) -> Result<Self, Error> {
        read(bytes).map(|reply: Reply<A>| reply.answer)
    }
}

impl Trace {
    /// The lineage of what follows here from another service's record. It has no cause in this log, but continues the
    /// sender's depth, so that a loop between services runs into the limit on the length of a chain of causes.
    pub(super) fn continued(trace: Option<&Self>) -> Lineage {
        let Some(Self { correlation_id, trace_id, span_id, depth }) = trace else { return lineage::root(None) };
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

fn code(error: &Error) -> &'static str {
    match error {
        Error::Unreadable(_) | Error::TooDeep => "UNREADABLE",
        Error::NewerFormat { .. } => "NEWER_FORMAT",
        Error::TooLarge(_) => "TOO_LARGE",
        Error::TooMany(_) => "TOO_MANY",
        Error::Invalid(_) => "INVALID",
        Error::Denied(_) => "DENIED",
        Error::Busy => "BUSY",
        Error::TimedOut => TIMED_OUT,
        _ => "UNAVAILABLE",
    }
}

/// Decodes a frame or a reply. The version is read first, so that a frame from a newer release is reported as newer and
/// not as unreadable.
pub(super) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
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
