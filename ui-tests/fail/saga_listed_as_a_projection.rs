use shop::{Cancel, Expiry, Order, Place};

#[bombay::command_bus(routes(Order: [Place, Cancel]), projections(Expiry))]
pub struct Kiosk;

fn main() {}
