//! `identity verify`, as a user runs it.

use std::process::Command;

use serde_json::{Value, json};

use crate::cases;

const LOGS: &str = include_str!("../keri-logs.json");

/// The states if it succeeded, and what it wrote to standard error.
fn verify(content: impl AsRef<[u8]>) -> (Option<Value>, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_identity")).arg("verify").arg(file.path()).output().unwrap();
    let states = output.status.success().then(|| serde_json::from_slice(&output.stdout).unwrap());
    (states, String::from_utf8(output.stderr).unwrap())
}

#[test]
fn it_agrees_with_keripy_on_all_twelve_logs_without_seeing_the_answers() {
    let mut logs: Vec<Value> = serde_json::from_str(LOGS).unwrap();
    let expected: Vec<_> = logs.iter_mut().map(|case| case["state"].take()).collect();
    assert_eq!(expected.len(), 12);
    let (states, complaints) = verify(json!(logs).to_string());
    assert_eq!(states, Some(json!(expected)));
    assert!(complaints.contains("case 11, message 2: refused: `p` is not the digest"), "{complaints}");
}

#[test]
fn a_file_with_a_byte_order_mark_reads_the_same() {
    let marked = format!("\u{feff}{LOGS}");
    let expected = verify(LOGS);
    assert_eq!(verify(&marked), expected);
    assert_eq!(verify(marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), expected);
}

#[test]
fn a_malformed_message_is_named_and_the_next_is_tried() {
    let inception = cases::texts("inception alone").remove(0);
    let (states, complaints) = verify(json!([{"messages": []}, {"messages": ["hello", inception]}]).to_string());
    let states = states.unwrap();
    assert_eq!((&states[0], &states[1]["sn"]), (&Value::Null, &json!(0)));
    assert!(complaints.starts_with("case 2, message 1: malformed: a message begins with"), "{complaints}");
}

#[test]
fn a_file_of_another_shape_is_an_error_that_says_where() {
    for (content, words) in [
        (&b""[..], "line 1 column 0"),
        (b"[{\"case\": \"x\"}]", "missing field `messages` at line 1"),
        (b"[{\"messages\":\n[7]}]", "expected a string at line 2"),
        (b"[\xff]", "save it as UTF-8"),
    ] {
        let (states, complaints) = verify(content);
        assert!(states.is_none() && complaints.contains(words), "{complaints}");
    }
}
