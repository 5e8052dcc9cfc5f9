use shop::*;

#[bombay::command_bus(rutes(Order: [Place, Cancel]), queries(Order: [Paid]), sagas(Expiry), projections(Takings))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.ask(&OrderId(1), Place(7)).await;
    _ = kiosk.query(&OrderId(1), Paid).await;
}

fn main() {}
