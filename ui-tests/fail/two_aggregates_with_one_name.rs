use shop::{Order, OrderEvent, Pay, Place};

#[derive(Debug, Default)]
pub struct Cart;

#[bombay::aggregate(name = "order", id = u64, event = OrderEvent, always_exists)]
impl Cart {
    #[command]
    fn pay(&self, pay: Pay) -> OrderEvent {
        OrderEvent::Paid(pay.0)
    }
}

#[bombay::command_bus(routes(Order: [Place], Cart: [Pay]))]
pub struct Kiosk;

fn main() {}
