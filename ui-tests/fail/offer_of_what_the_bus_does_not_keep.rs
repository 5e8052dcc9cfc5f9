use serde::{Deserialize, Serialize};

#[bombay::offer(name = "takings", to = ["books"], of = shop::Takings, render = |_, takings| Some(Total(takings.0)))]
#[derive(Serialize, Deserialize)]
pub struct Total(u64);

#[bombay::command_bus(offers(Total))]
pub struct Kiosk;

fn main() {}
