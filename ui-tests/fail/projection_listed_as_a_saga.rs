use shop::{Order, Place, Takings};

#[bombay::command_bus(routes(Order: [Place]), sagas(Takings))]
pub struct Kiosk;

fn main() {}
