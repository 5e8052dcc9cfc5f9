use serde::{Deserialize, Serialize};

#[bombay::mirror(name = "prices", key = u32)]
#[derive(Serialize, Deserialize)]
pub struct Price(u64);

#[bombay::command_bus(mirrors(Price))]
pub struct Kiosk;

fn main() {}
