//! The tour in a browser. index.html calls it.

use wasm_bindgen::prelude::*;

// ANCHOR: main
#[wasm_bindgen]
pub async fn tour(say: js_sys::Function) -> Result<(), JsError> {
    let say = |line: &str| drop(say.call1(&JsValue::NULL, &line.into()));
    identity::tour::run(say).await.map_err(|error| JsError::new(&error.to_string()))
}
// ANCHOR_END: main
