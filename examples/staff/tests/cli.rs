//! The `staff` binary. `.ci/service` runs it beside `loans`.

use std::process::Command;

use serde_json::{Value, json};

#[test]
fn s19_the_manifest_has_the_scopes_of_both_slices_once() {
    let output = Command::new(env!("CARGO_BIN_EXE_staff")).arg("scopes").output().unwrap();
    let scopes: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    let brief = |scope: &Value| json!([scope["key"], scope["label"], scope["platform_only"]]);
    assert_eq!(
        Value::from_iter(scopes.iter().map(brief)),
        json!([["operator", "Operator", true], ["personnel", "Personnel", false]])
    );
}
