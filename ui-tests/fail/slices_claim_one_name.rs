use serde::{Deserialize, Serialize};

#[bombay::mirror(name = "prices", key = u32, from = "catalogue")]
#[derive(Serialize, Deserialize)]
pub struct Price(u64);

#[bombay::slice(mirrors(Price))]
pub struct Selling;

#[bombay::mirror(name = "prices", key = u32, from = "suppliers")]
#[derive(Serialize, Deserialize)]
pub struct Cost(u64);

#[bombay::slice(mirrors(Cost))]
pub struct Buying;

#[bombay::command_bus(slices(Selling, Buying))]
pub struct Kiosk;

fn main() {}
