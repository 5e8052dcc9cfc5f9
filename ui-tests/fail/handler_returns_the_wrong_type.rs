use shop::{OrderEvent, Pay};

#[derive(Debug, Default)]
pub struct Cart;

#[bombay::aggregate(name = "cart", id = u64, event = OrderEvent, always_exists)]
impl Cart {
    #[command]
    fn pay(&self, pay: Pay) -> Vec<OrderEvent> {
        vec![OrderEvent::Paid(pay.0)]
    }
}

#[bombay::command_bus(routes(Cart: [Pay]))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.ask(&1, Pay(5)).await;
}

fn main() {}
