use bombay::accumulators::Sealed;
use serde::{Deserialize, Serialize};
use shop::OrderEvent;

#[derive(Serialize, Deserialize)]
pub struct Hear(String);

#[derive(Debug, Default)]
pub struct Cart(String);

#[bombay::aggregate(name = "cart", id = u64, event = OrderEvent, always_exists)]
impl Cart {
    #[command]
    fn hear(&self, _: Hear) -> OrderEvent {
        OrderEvent::Paid(self.0.len() as _)
    }

    #[accumulator]
    fn remark(_: (String, u64), sealed: Sealed) -> Hear {
        Hear(sealed.text)
    }

    #[apply]
    fn apply(&mut self, _: &OrderEvent) {}
}

#[bombay::command_bus(routes(Cart: [Hear]))]
pub struct Kiosk;

fn main() {}
