use shop::{Pay, Place};

pub struct Cart;

#[bombay::command_bus(routes(Cart: [Place, Pay]))]
pub struct Kiosk;

fn main() {}
