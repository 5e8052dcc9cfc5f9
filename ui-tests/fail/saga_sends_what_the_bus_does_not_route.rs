use shop::{Expiry, Order, Pay, Place};

#[bombay::command_bus(routes(Order: [Place, Pay]), sagas(Expiry))]
pub struct Kiosk;

fn main() {}
