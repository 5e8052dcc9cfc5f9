use shop::{Order, Place, Takings};

#[bombay::command_bus(routes(Order: [Place]))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.view::<Takings>().get(&()).await;
}

fn main() {}
