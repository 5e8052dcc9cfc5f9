//! The frames between clients and nodes. Their field names and variants are the wire format.

mod answer;
mod command;
mod error;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(super) use self::answer::Answer;
pub(super) use self::command::Command;
use crate::Error;
pub(super) use crate::domain::codec::encode;
use crate::domain::codec::{self, MAX_BYTES};
use crate::engine::command::transaction::reservation::ReservationRequest;
use crate::engine::node::control::ControlRequest;
use crate::store::partition::Partitions;

const VERSION: u32 = 1;
/// The bytes that a frame may have beside the content of its command or refusal.
const ENVELOPE_BYTES: usize = 8 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    v: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) command: Option<Command>,
    #[serde(rename = "errand", default, skip_serializing_if = "Option::is_none")]
    pub(super) control: Option<(ControlRequest, Partitions)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) reserve: Option<ReservationRequest>,
    /// The id of a reservation that has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) release: Option<u64>,
}

impl Request {
    const EMPTY: Self = Self { v: VERSION, command: None, control: None, reserve: None, release: None };

    pub(super) fn command(command: Command) -> Self {
        Self { command: Some(command), ..Self::EMPTY }
    }

    pub(super) fn reserve(request: ReservationRequest) -> Self {
        Self { reserve: Some(request), ..Self::EMPTY }
    }

    pub(super) fn release(reservation: u64) -> Self {
        Self { release: Some(reservation), ..Self::EMPTY }
    }

    pub(super) fn control(request: ControlRequest, partitions: Partitions) -> Self {
        Self { control: Some((request, partitions)), ..Self::EMPTY }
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

/// Returns the answering node's logical clock, and its answer.
pub(crate) fn read_answer(frame: &[u8]) -> Result<(u64, Answer), Error> {
    read(frame, |reply: &Reply<Answer>| reply.v).map(|reply| (reply.hlc, reply.answer))
}

pub(super) fn answer(hlc: u64, answer: &Answer) -> Vec<u8> {
    // Encoding cannot fail, since a reply holds none of the application's types.
    encode(&Reply { v: VERSION, hlc, answer }).unwrap_or_default()
}

/// Decodes a frame. A frame from a newer release is reported as newer, and not as unreadable, even if its fields have
/// changed.
fn read<T: DeserializeOwned>(frame: &[u8], version: fn(&T) -> u32) -> Result<T, Error> {
    let read = codec::decode_as(frame, "the frame");
    match read.as_ref().map(version).or_else(|_| codec::decode(frame).map(|Versioned { v }| v)) {
        Ok(found) if found > VERSION => Err(Error::NewerFormat { found, supported: VERSION }),
        Ok(0) => Err(Error::Unreadable("the frame: its versions start at 1".into())),
        _ => read,
    }
}

#[cfg(test)]
mod tests {
    use ciborium::cbor;

    use super::*;

    /// Nodes of two releases share a cluster during an upgrade, so the names in a frame must not change. A test between
    /// nodes of one release would not notice a renamed field.
    #[test]
    fn a_control_request_and_its_answer_keep_their_released_names() {
        let cursor = cbor!({ "node" => 7, "count" => 2 }).unwrap();
        let request = cbor!({ "v" => 1, "errand" => [{ "changes" => ["projection:p@1", cursor] }, 1] });
        let request = encode(&request.unwrap()).unwrap();
        assert_eq!(encode(&read_request(&request).unwrap()), Ok(request));

        let reply = cbor!({ "v" => 1, "hlc" => 3, "answer" => { "changes" => { "mark" => cursor, "rows" => null } } });
        let reply = encode(&reply.unwrap()).unwrap();
        assert_eq!(answer(3, &read_answer(&reply).unwrap().1), reply);
    }
}
