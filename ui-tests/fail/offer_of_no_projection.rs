use serde::{Deserialize, Serialize};

#[bombay::offer(name = "takings", to = ["books"])]
#[derive(Serialize, Deserialize)]
pub struct Total(u64);

#[bombay::command_bus(offers(Total))]
pub struct Kiosk;

fn main() {}
