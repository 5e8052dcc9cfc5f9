use shop::{Picking, Reserve, Stock};

#[bombay::command_bus(routes(Stock: [Reserve]), sagas(Picking))]
pub struct Kiosk;

fn main() {}
