use shop::{OrderEvent, Pay, TooMuch};

#[derive(Debug, Default)]
pub struct Cart(u64);

#[bombay::aggregate(name = "cart", id = u64, event = OrderEvent, always_exists, refusal = TooMuch)]
impl Cart {
    #[command]
    fn pay(&self, pay: Pay) -> OrderEvent {
        OrderEvent::Paid(pay.0)
    }

    #[purge]
    fn may_be_purged(&self) -> bool {
        self.0 > 0
    }

    #[apply]
    fn apply(&mut self, _: &OrderEvent) {
        self.0 += 1;
    }
}

#[bombay::command_bus(routes(Cart: [Pay]))]
pub struct Kiosk;

fn main() {}
