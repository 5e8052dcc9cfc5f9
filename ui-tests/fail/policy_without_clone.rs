use bombay::Change;
use shop::{OrderEvent, Pay, TooMuch};

#[derive(Debug, Default)]
pub struct Cart;

#[bombay::aggregate(name = "cart", id = u64, event = OrderEvent, always_exists, refusal = TooMuch)]
impl Cart {
    #[command]
    fn pay(&self, pay: Pay) -> OrderEvent {
        OrderEvent::Paid(pay.0)
    }

    #[policy]
    fn allow(_: &Change<Self>) -> Result<(), TooMuch> {
        Ok(())
    }
}

#[bombay::command_bus(routes(Cart: [Pay]))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.ask(&1, Pay(5)).await;
}

fn main() {}
