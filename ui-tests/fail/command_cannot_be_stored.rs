use shop::OrderEvent;

pub struct Empty;

#[derive(Debug, Default)]
pub struct Cart;

#[bombay::aggregate(name = "cart", id = u64, event = OrderEvent, always_exists)]
impl Cart {
    #[command]
    fn empty(&self, _: Empty) -> OrderEvent {
        OrderEvent::Cancelled
    }
}

#[bombay::command_bus(routes(Cart: [Empty]))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.ask(&1, Empty).await;
}

fn main() {}
