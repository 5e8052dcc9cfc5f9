use shop::{Order, OrderId, Paid, Place};

#[bombay::command_bus(routes(Order: [Place]), queries(Order: [Paid]))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    let _paid: String = kiosk.query(&OrderId(1), Paid).await.unwrap();
}

fn main() {}
