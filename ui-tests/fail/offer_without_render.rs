use serde::{Deserialize, Serialize};

#[bombay::offer(name = "takings", to = ["books"], of = shop::Takings)]
#[derive(Serialize, Deserialize)]
pub struct Total(u64);

fn main() {}
