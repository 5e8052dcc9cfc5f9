use serde::{Deserialize, Serialize};
use shop::{OrderEvent, Pay};

#[derive(Debug, Serialize, Deserialize)]
pub struct Closed;

#[derive(Debug, Default)]
pub struct Cart;

#[bombay::aggregate(name = "cart", id = u64, event = OrderEvent, always_exists, refusal = Closed)]
impl Cart {
    #[command]
    fn pay(&self, pay: Pay) -> OrderEvent {
        OrderEvent::Paid(pay.0)
    }
}

#[bombay::command_bus(routes(Cart: [Pay]))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.ask(&1, Pay(5)).await;
}

fn main() {}
