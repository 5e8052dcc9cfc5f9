use shop::{Order, OrderId, Place, Reserved};

#[bombay::command_bus(routes(Order: [Place]), queries(Order: [Reserved]))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.query(&OrderId(1), Reserved).await;
}

fn main() {}
