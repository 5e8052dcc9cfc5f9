use shop::{OrderEvent, Paid, Pay};

#[derive(Debug, Default)]
pub struct Cart(pub u64);

#[bombay::aggregate(name = "cart", id = u64, event = OrderEvent, always_exists)]
impl Cart {
    #[command]
    fn pay(&self, pay: Pay) -> OrderEvent {
        OrderEvent::Paid(pay.0)
    }

    #[query]
    pub fn total(&self, _: Paid) -> u64 {
        self.0.
    }

    #[apply]
    fn apply(&mut self, _: &OrderEvent) {
        self.0 += 1;
    }
}

#[bombay::command_bus(routes(Cart: [Pay]), queries(Cart: [Paid]))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.ask(&1, Pay(5)).await;
}

pub fn still_there(cart: &Cart) -> u64 {
    cart.total(Paid)
}

fn main() {}
