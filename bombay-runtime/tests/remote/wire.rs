//! The frames of the book, sent by a client that has none of Bombay's types.

use serde_json::{Value, json};

use crate::harness::{ZenohClient, mesh};
use crate::ledger::serve;

const KEY: &str = "bombay/actor/the%20ledger";

fn cbor(frame: &Value) -> Vec<u8> {
    bombay_runtime::__private::cbor::encode(frame).unwrap()
}

async fn exchange(client: &ZenohClient, frame: &[u8]) -> Value {
    let [reply] = client.get(KEY, frame).await.try_into().unwrap();
    bombay_runtime::__private::cbor::decode(&reply.unwrap()).unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn m06_a_client_tells_asks_and_watches_with_plain_frames() {
    let ([server], address) = mesh().await;
    let (ledger, _served) = serve(&server, "the ledger");
    let client = ZenohClient::attach("client", &address).await;
    let send = async |frame| exchange(&client, &cbor(&frame)).await;

    assert_eq!(
        send(json!({"v": 1, "msg": "Add", "args": [2], "later": 0})).await,
        json!({"v": 1, "status": "accepted"})
    );
    assert_eq!(send(json!({"v": 1, "msg": "Entries"})).await, json!({"v": 1, "status": "answered", "value": [2]}));
    assert_eq!(send(json!({"v": 1, "msg": "Repeat", "args": {"text": "a", "times": 2}})).await["value"], "aa");
    assert_eq!(send(json!({"v": 1, "msg": "Ignore", "wait": u64::MAX})).await["status"], "no-reply");
    assert_eq!(send(json!({"v": 1, "msg": "Keep", "wait": 0})).await["status"], "timed-out");

    let alive = send(json!({"v": 1, "watch": 0, "wait": 0})).await;
    assert_eq!(alive["status"], "alive");
    let serving = alive["serving"].as_u64().unwrap();
    assert_eq!(send(json!({"v": 1, "watch": serving ^ 2})).await["status"], "withdrawn");
    ledger.stop();
    assert_eq!(send(json!({"v": 1, "watch": serving})).await, json!({"v": 1, "status": "stopped"}));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn m06_a_bad_frame_gets_a_typed_answer_and_the_node_goes_on() {
    let ([server], address) = mesh().await;
    let _served = serve(&server, "the ledger");
    let client = ZenohClient::attach("client", &address).await;
    let good = cbor(&json!({"v": 1, "msg": "Add", "args": [2]}));
    let with_args = |args: &[u8]| [b"\xa3\x61v\x01\x63msg\x64Nest\x64args", args].concat();
    let nested = |depth| with_args(&[vec![0x81; depth], vec![0x80]].concat());
    let text = |bytes| cbor(&json!({"v": 1, "msg": "Repeat", "args": {"text": "x".repeat(bytes)}}));

    let mut cases = vec![
        ("unknown-message", cbor(&json!({"v": 1, "msg": "Audit"}))),
        ("unknown-message", cbor(&json!({"v": 1, "msg": "Pause"}))),
        ("version", cbor(&json!({"v": 2, "msg": 7}))),
        ("malformed", cbor(&json!({"msg": "Fail"}))),
        ("malformed", cbor(&json!({"v": 1}))),
        ("malformed", cbor(&json!({"v": 1, "msg": "Add"}))),
        ("malformed", cbor(&json!({"v": 1, "msg": "Add", "args": [1, 2]}))),
        ("malformed", cbor(&json!({"v": 1, "msg": "Add", "args": [-1]}))),
        ("malformed", cbor(&json!({"v": 1, "msg": "Trap", "args": [[]]}))),
        ("malformed", br#"{"v": 1, "msg": "Fail"}"#.to_vec()),
        ("malformed", [&good[..], &[0]].concat()),
        ("malformed", with_args(&[0x9b, 255, 255, 255, 255, 255, 255, 255, 255])),
        ("malformed", with_args(&[0x5b, 255, 255, 255, 255, 255, 255, 255, 255])),
        ("too-large", text(1 << 20)),
        ("too-large", text(9 << 20)),
        ("too-deep", nested(129)),
        ("too-deep", nested(500_000)),
    ];
    cases.extend((0..good.len()).map(|cut| ("malformed", good[..cut].to_vec())));
    for (code, frame) in cases {
        let reply = exchange(&client, &frame).await;
        assert_eq!([&reply["status"], &reply["code"]], ["rejected", code], "{reply} for {:x?}", frame.get(..24));
    }
    let echoed = client.get(KEY, &nested(128)).await.remove(0).unwrap();
    assert!(echoed.ends_with(&[&b"value"[..], &[0x81; 127], &[0x80]].concat()));
    assert_eq!(exchange(&client, &cbor(&json!({"v": 1, "msg": "Entries"}))).await["value"], json!([]));
}
