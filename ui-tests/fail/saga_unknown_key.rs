use bombay::{Intents, Recorded};
use shop::{ExpiryEvent, Order, OrderId, Pay, Place};

#[derive(Debug, Default)]
pub struct Chaser;

#[bombay::saga(name = "chaser", key = OrderId, event = ExpiryEvent, send(Order: [Pay]))]
impl Chaser {
    #[on(Order)]
    fn placed(&self, _: &Recorded<Order>) -> ExpiryEvent {
        ExpiryEvent::Began
    }

    #[intent]
    fn intent(&self, order: &OrderId, _: &ExpiryEvent, next: &mut Intents<Self>) {
        next.send(order, Pay(5));
    }
}

#[bombay::command_bus(routes(Order: [Place, Pay]), sagas(Chaser))]
pub struct Kiosk;

fn main() {}
