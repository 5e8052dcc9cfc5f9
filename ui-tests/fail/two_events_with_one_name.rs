use serde::{Deserialize, Serialize};

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum CartEvent {
    Filled,
    #[event(was = "Filled")]
    Loaded,
}

fn main() {}
