use shop::{Order, Place};

#[bombay::command_bus(routes(Order: [Place, Pya]))]
pub struct Kiosk;

fn main() {}
