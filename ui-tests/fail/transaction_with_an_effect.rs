use shop::{Charge, Order, OrderId, Pay, Terminal};

#[bombay::command_bus(routes(Order: [Pay]), effects(Terminal: [Charge]))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.together().ask(&OrderId(1), Pay(5)).ask(&OrderId(1), Charge).await;
}

fn main() {}
