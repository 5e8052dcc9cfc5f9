use serde::{Deserialize, Serialize};

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub struct Filled;

fn main() {}
