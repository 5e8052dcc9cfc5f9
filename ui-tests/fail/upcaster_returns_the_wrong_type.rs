use serde::{Deserialize, Serialize};

fn from_euros(euros: u64) -> u64 {
    euros * 100
}

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum CartEvent {
    #[event(version = 2, upcasts(from_euros))]
    Charged(u64),
}

fn main() {}
