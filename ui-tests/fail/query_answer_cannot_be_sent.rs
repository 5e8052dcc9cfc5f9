use shop::{OrderEvent, Paid, Pay};

#[derive(Debug, Default)]
pub struct Cart;

#[bombay::aggregate(name = "cart", id = u64, event = OrderEvent, always_exists)]
impl Cart {
    #[command]
    fn pay(&self, pay: Pay) -> OrderEvent {
        OrderEvent::Paid(pay.0)
    }

    #[query]
    fn q(&self, _: Paid) -> std::rc::Rc<u8> {
        1.into()
    }
}

#[bombay::command_bus(routes(Cart: [Pay]), queries(Cart: [Paid]))]
pub struct Kiosk;

fn main() {}
