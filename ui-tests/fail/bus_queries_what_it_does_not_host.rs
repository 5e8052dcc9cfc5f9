use shop::*;

#[bombay::command_bus(routes(Order: [Place]), queries(Stock: [Reserved]))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.query(&1, Reserved).await;
}

fn main() {}
