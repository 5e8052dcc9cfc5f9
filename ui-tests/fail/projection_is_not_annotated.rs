use shop::{Order, Place};

pub struct Count(pub u64);

#[bombay::command_bus(routes(Order: [Place]), projections(Count))]
pub struct Kiosk;

fn main() {}
