use shop::*;

#[bombay::command_bus(routes(Order: [Place, Cancel], Stock: [Reserve]), projection(Takings), sagas(Expiry))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.ask(&OrderId(1), Place(7)).await;
    _ = kiosk.view::<Takings>().get(&()).await;
}

fn main() {}
