use serde::{Deserialize, Serialize};

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum CartEvent {
    #[event(end)]
    Emptied,
}

fn main() {}
