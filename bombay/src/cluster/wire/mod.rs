//! The frames between clients and nodes. Their field names and variants are the wire format.

mod answer;
mod command;
mod fault;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(super) use self::answer::Answer;
pub(super) use self::command::Command;
use crate::Error;
pub(super) use crate::domain::codec::encode;
use crate::domain::codec::{self, MAX_BYTES};
use crate::engine::station::Errand;
use crate::store::partition::Partitions;

const VERSION: u32 = 1;
/// What a frame may hold beside a command's or a refusal's content.
const ENVELOPE_BYTES: usize = 8 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    v: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) command: Option<Command>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) errand: Option<(Errand, Partitions)>,
}

impl Request {
    pub(super) fn command(command: Command) -> Self {
        Self { v: VERSION, command: Some(command), errand: None }
    }

    pub(super) fn errand(errand: Errand, partitions: Partitions) -> Self {
        Self { v: VERSION, command: None, errand: Some((errand, partitions)) }
    }
}

#[derive(Serialize, Deserialize)]
struct Reply<A> {
    v: u32,
    hlc: u64,
    answer: A,
}

#[derive(Deserialize)]
struct Versioned {
    v: u32,
}

pub(super) fn read_request(frame: &[u8]) -> Result<Request, Error> {
    if frame.len() > MAX_BYTES + ENVELOPE_BYTES {
        return Err(Error::TooLarge(frame.len()));
    }
    read(frame, |request: &Request| request.v)
}

/// The answer, with its node's logical clock.
pub(crate) fn read_answer(frame: &[u8]) -> Result<(u64, Answer), Error> {
    read(frame, |reply: &Reply<Answer>| reply.v).map(|reply| (reply.hlc, reply.answer))
}

pub(super) fn answer(hlc: u64, answer: &Answer) -> Vec<u8> {
    // Its parts are all Bombay's own, and always encode.
    encode(&Reply { v: VERSION, hlc, answer }).unwrap_or_default()
}

/// A newer frame is reported as that, whether or not it has today's fields.
fn read<T: DeserializeOwned>(frame: &[u8], version: fn(&T) -> u32) -> Result<T, Error> {
    let read = codec::decode_as(frame, "the frame");
    match read.as_ref().map(version).or_else(|_| codec::decode(frame).map(|Versioned { v }| v)) {
        Ok(found) if found > VERSION => Err(Error::NewerFormat { found, supported: VERSION }),
        Ok(0) => Err(Error::Unreadable("the frame: its versions start at 1".into())),
        _ => read,
    }
}
