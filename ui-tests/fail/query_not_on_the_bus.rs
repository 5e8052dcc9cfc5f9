use shop::{Order, OrderId, Paid, Place};

#[bombay::command_bus(routes(Order: [Place]))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.query(&OrderId(1), Paid).await;
}

fn main() {}
