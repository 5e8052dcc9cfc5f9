//! The wire as a producer in another language meets it.

use std::time::Duration;

use bombay::__private::Commits;
use bombay::remote::Node;
use ciborium::{Value, cbor};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::services::*;
use crate::bank::id;
use crate::site::{Site, run, until};

fn bytes(value: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).unwrap();
    bytes
}

fn field<'a>(map: &'a Value, name: &str) -> Option<&'a Value> {
    map.as_map()?.iter().find(|(key, _)| key.as_text() == Some(name)).map(|(_, value)| value)
}

fn with(mut map: Value, name: &str, value: impl Into<Value>) -> Value {
    let entries = map.as_map_mut().unwrap();
    entries.retain(|(key, _)| key.as_text() != Some(name));
    entries.push((name.into(), value.into()));
    map
}

fn events(name: &str, body: Vec<u8>) -> Value {
    cbor!([{ "name" => name, "body" => Value::Bytes(body) }]).unwrap()
}

pub fn message(key: &str, sequence: u64, line: &str) -> Value {
    let events = events("journal.noted", bytes(&Noted { journal: id(key), line: id(line) }));
    cbor!({ "key" => Value::Bytes(key.into()), "sequence" => sequence, "time" => 0, "events" => events }).unwrap()
}

pub fn frame(from: &str, messages: impl Into<Vec<Value>>) -> Vec<u8> {
    bytes(&cbor!({ "v" => 1, "from" => from, "messages" => messages.into() }).unwrap())
}

pub struct Client(Node);

impl Client {
    pub async fn of(endpoint: &Endpoint) -> Self {
        let node = Node::open(endpoint.dial().namespace("bombay.integration")).await.unwrap();
        until(async || node.call_bytes("inbox/archive", Vec::new(), Duration::from_secs(60)).await.is_ok()).await;
        Self(node)
    }

    /// How many messages were ignored as older, or the code.
    pub async fn send(&self, frame: Vec<u8>) -> Result<usize, String> {
        let reply = self.0.call_bytes("inbox/archive", frame, Duration::from_secs(60)).await.unwrap();
        let reply: Value = ciborium::from_reader(&*reply).unwrap();
        let answer = field(&reply, "answer").unwrap();
        match field(answer, "acknowledged") {
            Some(answer) => Ok(field(answer, "older").unwrap().as_array().unwrap().len()),
            None => Err(field(field(answer, "unacknowledged").unwrap(), "code").unwrap().as_text().unwrap().into()),
        }
    }
}

async fn archive(site: &Site) -> (Archive, Client) {
    let endpoint = Endpoint::new();
    (endpoint.archive(site).await, Client::of(&endpoint).await)
}

#[test]
fn s10_older_ones_from_the_same_producer_and_key_are_ignored() {
    run(async {
        let site = Site::fjall();
        let (archive, client) = archive(&site).await;
        assert_eq!(client.send(frame("press", [message("k", 5, "five"), message("k", 4, "four")])).await, Ok(1));
        assert_eq!(client.send(frame("press", [message("k", 5, "again")])).await, Ok(0));
        assert_eq!(client.send(frame("press", [message("k", 1, "one"), message("j", 1, "one")])).await, Ok(1));
        assert_eq!(client.send(frame("rival", [message("k", 1, "rival")])).await, Ok(0));
        assert_eq!(archive.lines("k").await, ["five", "rival"]);
        assert_eq!(archive.lines("j").await, ["one"]);
    });
}

#[test]
fn s10_no_copy_is_acknowledged_before_the_effect_and_past_the_bound_one_is_refused_at_once() {
    run(async {
        let site = Site::fjall();
        let (archive, client) = archive(&site).await;
        site.faults.hold(Commits::OfCommands);
        let mut copies: FuturesUnordered<_> =
            (0..65).map(|_| client.send(frame("press", [message("k", 1, "one")]))).collect();
        let mut answers = vec![copies.next().await.unwrap()];
        assert_eq!(answers, [Err(id("BUSY"))]);
        while answers.len() < 65 {
            answers.push(copies.next().await.unwrap());
        }
        assert!(answers.iter().all(Result::is_err) && answers.contains(&Err(id("TIMED_OUT"))), "{answers:?}");
        site.faults.release();
        until(async || client.send(frame("press", [message("k", 1, "one")])).await.is_ok()).await;
        assert_eq!(archive.lines("k").await, ["one"]);
    });
}

#[test]
fn s10_a_bad_frame_gets_a_code_and_stores_nothing() {
    run(async {
        let site = Site::memory();
        let (archive, client) = archive(&site).await;
        let good = || message("k", 1, "one");
        let spoilt = |name: &str, value: Value| frame("press", [good(), with(good(), name, value)]);
        let whole = frame("press", [good()]);
        let cut = (0..whole.len()).map(|length| (whole[..length].to_vec(), "UNREADABLE"));
        let bad = [
            (vec![0x81; 100_000], "UNREADABLE"),
            (bytes(&cbor!({ "v" => 0 }).unwrap()), "UNREADABLE"),
            (bytes(&cbor!({ "v" => 2 }).unwrap()), "NEWER_FORMAT"),
            (vec![0; (2 << 20) + 1], "TOO_LARGE"),
            (spoilt("events", events("a", vec![0; (1 << 20) + 1])), "TOO_LARGE"),
            (frame("press", vec![good(); 257]), "TOO_MANY"),
            (frame("stranger", [good()]), "DENIED"),
            (frame("**", [good()]), "INVALID"),
            (spoilt("sequence", 0.into()), "INVALID"),
            (spoilt("key", Value::Bytes(vec![])), "INVALID"),
            (spoilt("key", Value::Bytes(vec![0; 1_025])), "INVALID"),
            (spoilt("events", Value::Array(vec![])), "INVALID"),
            (spoilt("events", events("a b", vec![])), "INVALID"),
        ];
        for (index, (frame, code)) in bad.into_iter().chain(cut).enumerate() {
            assert_eq!(client.send(frame).await, Err(id(code)), "frame {index}");
        }
        assert_eq!((site.faults.commits(), archive.lines("k").await), (0, vec![]));
    });
}

#[test]
fn s10_an_event_that_cannot_be_read_or_ends_a_long_chain_is_a_dead_letter() {
    run(async {
        let site = Site::memory();
        let (archive, client) = archive(&site).await;
        let zeros = |length| Value::Bytes(vec![0; length]);
        let trace = cbor!({ "correlation_id" => zeros(16), "trace_id" => zeros(16), "span_id" => zeros(8), "depth" => u32::MAX });
        let messages = [
            with(message("a", 1, ""), "events", events("unheard-of", vec![])),
            with(message("b", 1, ""), "events", events("journal.noted", vec![0xFF])),
            with(message("c", 1, ""), "trace", trace.unwrap()),
            with(message("d", u64::MAX, "from the future"), "hlc", u64::MAX),
        ];
        assert_eq!(client.send(frame("press", messages)).await, Ok(0));
        let letters = letters(&archive).await;
        assert_eq!(letters.iter().map(|letter| letter.parks_its_key).collect::<Vec<_>>(), [true, true, false]);
        for (letter, reason) in letters.iter().zip(["does not accept `unheard-of`", "cannot read", "chain"]) {
            assert!(letter.reason.contains(reason), "{letter}");
        }
        let effect = archive.history::<crate::bank::Journal>(&id("d")).await.unwrap().remove(0);
        assert!(effect.metadata.hlc() >> 32 < 2_000_000_000);
    });
}
