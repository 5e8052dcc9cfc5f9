use shop::{Order, OrderId, Pay, Place};

#[bombay::command_bus(routes(Order: [Place]))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.ask(&OrderId(1), Pay(5)).await;
}

fn main() {}
