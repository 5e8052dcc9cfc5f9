use serde::{Deserialize, Serialize};

#[bombay::offer(name = "takings", of = shop::Takings, render = |_, takings| Some(Total(takings.0)))]
#[derive(Serialize, Deserialize)]
pub struct Total(u64);

fn main() {}
