use shop::*;

#[bombay::command_bus(routes(Place, Pay))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.ask(&OrderId(1), Place(7)).await;
}

fn main() {}
