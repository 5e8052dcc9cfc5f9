//! seeds FOLDER: writes sound inputs for each target to start from.

use std::path::PathBuf;
use std::sync::mpsc;

use bombay::BoxError;
use ciborium::{Value, cbor};

fn main() -> Result<(), BoxError> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("name a folder")?);
    let (parts, frames) = (mpsc::channel(), mpsc::channel());
    fuzz::run(async {
        let (store, keys) = fuzz::sound_stores(noting(parts.0)).await;
        fuzz::exercise(store, keys).await
    })?;
    fuzz::run(fuzz::converse(noting(frames.0)))?;
    let mut texts = Vec::new();
    for (index, parser) in (0..).zip(fuzz::parsers::ALL) {
        texts.extend((parser.seeds)()?.iter().map(|seed| [&[index], &seed[..]].concat()));
    }
    let targets = [
        ("record", parts.1.try_iter().collect()),
        ("services", frames.1.try_iter().collect()),
        ("text", texts),
        ("export", vec![fuzz::SOUND.export.clone()]),
        ("wire", encoded(wire_frames()?)?),
        ("actor_frame", encoded(actor_frames()?)?),
    ];
    for (target, inputs) in targets {
        std::fs::create_dir_all(folder.join(target))?;
        for (number, input) in inputs.iter().enumerate() {
            std::fs::write(folder.join(target).join(format!("seed-{number}")), input)?;
        }
    }
    Ok(())
}

/// A `change` that alters nothing, and sends the input with which `fuzz::replacing` would put each part in its own place.
fn noting(inputs: mpsc::Sender<Vec<u8>>) -> impl FnMut(&mut Vec<u8>) {
    let mut numbers = 0_u16..;
    move |part| drop(numbers.next().map(|number| inputs.send([&number.to_le_bytes()[..], part].concat())))
}

fn encoded(values: Vec<Value>) -> Result<Vec<Vec<u8>>, BoxError> {
    values.iter().map(|value| Ok(bombay::__private::cbor::encode(value)?)).collect()
}

fn wire_frames() -> Result<Vec<Value>, BoxError> {
    let bytes = |bytes: &[u8]| Value::Bytes(bytes.into());
    let command = |name: &str, tenant: Option<&str>, relayed: Value| {
        cbor!({ "v" => 1, "command" => {
            "target" => "shelf", "id" => bytes(b"a"), "name" => name, "body" => bytes(&[1]), "command_id" => "c",
            "tenant" => tenant, "principal" => "p", "timeout_ms" => 1_000, "hlc" => 1_u64 << 62, "relayed" => relayed,
            "trace" => { "trace_id" => bytes(&[1; 16]), "span_id" => bytes(&[1; 8]) },
        }})
    };
    let lineage = cbor!({ "c" => 1, "b" => 1, "d" => 1, "t" => 1, "s" => 1 })?;
    let relayed = cbor!({ "origin" => { "saga" => "spoilage" }, "lineage" => lineage, "unclaimed" => false })?;
    let call = cbor!({
        "origin" => "service", "lineage" => lineage, "unclaimed" => true, "incarnation" => 0, "time" => 1,
        "reply_to" => { "sender" => bytes(b"srestock\0a"), "asker" => { "Step" => 1 }, "give_up_at" => 1_u64 << 60 },
        "facts" => { "role" => "cook" },
    })?;
    let swap = cbor!({ "key" => bytes(b"k"), "from" => bytes(&[0xA0]), "to" => bytes(&[0xA0]) })?;
    let swap = |origin| cbor!({ "origin" => origin, "lineage" => lineage, "unclaimed" => false, "swap" => swap });
    let wanted = cbor!({ "stream" => bytes(b"ashelf\0a"), "epoch" => 0, "unique_rules" => 0 })?;
    let cursor = cbor!({ "node" => 1, "count" => 1 })?;
    let tally = cbor!({ "accepted" => 1, "refused" => 1, "failed" => 1, "times" => { 1 => 1 } })?;
    let errand = |errand: Value| cbor!({ "v" => 1, "errand" => [errand, u64::MAX] });
    let answer = |answer: Value| cbor!({ "v" => 1, "hlc" => 1, "answer" => answer });
    let fault = cbor!({ "code" => "STOPPED", "text" => "t", "detail" => { "consumer" => "c", "reason" => "r" } })?;
    let status = cbor!({ "name" => "n", "position" => 1, "lag" => 1, "parked" => 1, "trouble" => fault.clone() })?;
    Ok(vec![
        command("Put", None, relayed)?,
        command("Take", None, Value::Null)?,
        command("Put", Some("north"), call)?,
        command("Put", None, swap("blob")?)?,
        command("Put", None, swap("accumulator")?)?,
        cbor!({ "v" => 1, "reserve" => { "id" => 1, "incarnation" => 0, "wanted" => [wanted] } })?,
        cbor!({ "v" => 1, "release" => 1 })?,
        errand(cbor!("activity")?)?,
        errand(cbor!({ "for_tenant" => ["north", { "settle" => 0 }] })?)?,
        errand(cbor!({ "changes" => ["projection:moves@1", cursor] })?)?,
        errand(cbor!({ "await_end" => ["workflow:restock", bytes(b"srestock\0a")] })?)?,
        errand(cbor!({ "await_indexes" => "projection:moves@1" })?)?,
        errand(cbor!({ "await_source" => "projection:counts@1" })?)?,
        errand(cbor!({ "ask" => ["projection:moves@1", { "resume_for" => "north" }] })?)?,
        errand(cbor!({ "ask" => ["projection:moves@1", "reload"] })?)?,
        errand(cbor!("status")?)?,
        errand(cbor!({ "settle" => 0 })?)?,
        errand(cbor!({ "await" => ["projection:moves@1", 0] })?)?,
        errand(cbor!({ "ask" => ["bus", { "retry" => 1 }] })?)?,
        answer(cbor!({ "accepted" => { "version" => 1, "position" => 1, "events" => 1, "repeat" => false } })?)?,
        answer(cbor!({ "refused" => { "code" => "DOMAIN", "text" => "t", "body" => bytes(&[1]) } })?)?,
        answer(cbor!({ "unknown" => fault })?)?,
        answer(cbor!({ "report" => [status] })?)?,
        answer(cbor!({ "reserved" => [0] })?)?,
        answer(cbor!({ "activity" => [{ "slots" => { 1 => { "tally" => tally, "lag" => 1 } }, "commands" => {} }] })?)?,
        answer(cbor!({ "changes" => {
            "mark" => cursor, "rows" => [[bytes(b"a"), 1]], "tenants" => ["north"], "entries" => [[bytes(b"e")]],
            "standing" => { "state" => "building", "built" => [], "tenants" => [["north", "stalled"]] },
        }})?)?,
    ])
}

fn actor_frames() -> Result<Vec<Value>, BoxError> {
    Ok(vec![
        cbor!({ "v" => 1, "wait" => 100, "msg" => "Add", "args" => [1, "two", { "three" => [3.0] }] })?,
        cbor!({ "v" => 1, "watch" => 7 })?,
        cbor!({ "v" => 1, "status" => "answered", "value" => [1] })?,
        cbor!({ "v" => 1, "status" => "rejected", "code" => "malformed", "detail" => "é" })?,
        cbor!({ "v" => 1, "status" => "alive", "serving" => 7 })?,
    ])
}
