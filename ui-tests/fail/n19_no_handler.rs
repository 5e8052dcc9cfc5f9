use shop::{Order, OrderId, Pay, Place, Reserve};

#[bombay::command_bus(routes(Order: [Place, Pay, Reserve]))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.ask(&OrderId(1), Reserve).await;
}

fn main() {}
