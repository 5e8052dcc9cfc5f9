use shop::{Order, Pay, Place};

#[bombay::command_bus(routes(Order: [Place]), takes("billing": [Pay]))]
pub struct Kiosk;

fn main() {}
