use shop::{Cancel, Expiry, Order};

#[bombay::command_bus(routes(Order: [Cancel]), workflows(Expiry))]
pub struct Kiosk;

fn main() {}
