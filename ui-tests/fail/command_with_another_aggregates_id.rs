use shop::{Order, OrderId, Place, Reserve, Stock};

#[bombay::command_bus(routes(Order: [Place], Stock: [Reserve]))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.ask(&OrderId(1), Reserve).await;
}

fn main() {}
