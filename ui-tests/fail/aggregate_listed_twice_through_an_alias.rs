use shop::{Order, Pay, Place};

type Purchase = Order;

#[bombay::command_bus(routes(Order: [Place], Purchase: [Pay]))]
pub struct Kiosk;

fn main() {}
