use shop::{OrderEvent, Pay, TooMuch};

#[derive(Debug, Default)]
pub struct Cart(pub u64);

#[bombay::aggregate(name = "cart", id = u64, event = OrderEvent, always_exists)]
impl Cart {
    #[command]
    fn pay(&self, pay: Pay) -> OrderEvent {
        OrderEvent::Paid(pay.0)
    }

    #[apply]
    fn apply(&mut self, _: &OrderEvent) -> Result<(), TooMuch> {
        Err(TooMuch)
    }
}

#[bombay::command_bus(routes(Cart: [Pay]))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.ask(&1, Pay(5)).await;
}

fn main() {}
