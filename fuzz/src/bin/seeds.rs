//! seeds FOLDER: writes sound inputs for each target to start from.

use std::path::PathBuf;

use bombay::BoxError;
use ciborium::{Value, cbor};

fn main() -> Result<(), BoxError> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("name a folder")?);
    let mut records = Vec::new();
    fuzz::run(async {
        let note = |number: usize, part: &mut Vec<u8>| records.push([&[number as u8], &part[..]].concat());
        bombay::__private::fuzz::rewrite(&fuzz::sound_store().await, note).await
    })?;
    let targets = [
        ("record", records),
        ("export", vec![fuzz::EXPORT.clone()]),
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

fn encoded(values: Vec<Value>) -> Result<Vec<Vec<u8>>, BoxError> {
    values.iter().map(|value| Ok(bombay::__private::cbor::encode(value)?)).collect()
}

fn wire_frames() -> Result<Vec<Value>, BoxError> {
    let bytes = |bytes: &[u8]| Value::Bytes(bytes.into());
    let command = |name: &str, relayed: Value| {
        cbor!({ "v" => 1, "command" => {
            "target" => "shelf", "id" => bytes(b"a"), "name" => name, "body" => bytes(&[1]), "command_id" => "c",
            "principal" => "p", "timeout_ms" => 1_000, "hlc" => 1_u64 << 62, "relayed" => relayed,
            "trace" => { "trace_id" => bytes(&[1; 16]), "span_id" => bytes(&[1; 8]) },
        }})
    };
    let lineage = cbor!({ "c" => 1, "b" => 1, "d" => 1, "t" => 1, "s" => 1 })?;
    let relayed = cbor!({ "origin" => { "saga" => "spoilage" }, "lineage" => lineage, "unclaimed" => false })?;
    let errand = |errand: Value| cbor!({ "v" => 1, "errand" => [errand, u64::MAX] });
    let answer = |answer: Value| cbor!({ "v" => 1, "hlc" => 1, "answer" => answer });
    let fault = cbor!({ "code" => "STOPPED", "text" => "t", "detail" => { "consumer" => "c", "reason" => "r" } })?;
    let status = cbor!({ "name" => "n", "position" => 1, "lag" => 1, "parked" => 1, "trouble" => fault.clone() })?;
    Ok(vec![
        command("Put", relayed)?,
        command("Take", Value::Null)?,
        errand(cbor!("status")?)?,
        errand(cbor!({ "settle" => 0 })?)?,
        errand(cbor!({ "await" => ["projection:moves@1", 0] })?)?,
        errand(cbor!({ "ask" => ["bus", { "retry" => 1 }] })?)?,
        answer(cbor!({ "accepted" => { "version" => 1, "position" => 1, "events" => 1, "repeat" => false } })?)?,
        answer(cbor!({ "refused" => { "code" => "DOMAIN", "text" => "t", "body" => bytes(&[1]) } })?)?,
        answer(cbor!({ "unknown" => fault })?)?,
        answer(cbor!({ "report" => [status] })?)?,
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
