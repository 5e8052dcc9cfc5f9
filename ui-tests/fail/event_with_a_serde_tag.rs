use serde::{Deserialize, Serialize};

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
#[serde(tag = "kind")]
pub enum CartEvent {
    Filled,
}

fn main() {}
