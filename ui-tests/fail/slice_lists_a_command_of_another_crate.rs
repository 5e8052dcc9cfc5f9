use shop::{OrderEvent, Pay};

#[derive(Debug, Default)]
pub struct Cart;

#[bombay::aggregate(name = "cart", id = u64, event = OrderEvent, always_exists)]
impl Cart {
    #[command]
    fn pay(&self, pay: Pay) -> OrderEvent {
        OrderEvent::Paid(pay.0)
    }
}

#[bombay::slice(routes(Cart: [Pay]))]
pub struct Selling;

fn main() {}
