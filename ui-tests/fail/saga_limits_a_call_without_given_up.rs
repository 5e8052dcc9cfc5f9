use bombay::{CallOptions, Intents, Recorded};
use shop::{Cancel, ExpiryEvent, Order, OrderId};

#[derive(Debug, Default)]
pub struct Chaser;

#[bombay::saga(name = "chaser", key = OrderId, event = ExpiryEvent, sends(Order: [Cancel]))]
impl Chaser {
    #[on(Order)]
    fn placed(&self, _: &Recorded<Order>) -> ExpiryEvent {
        ExpiryEvent::Began
    }

    #[intent]
    fn intent(&self, order: &OrderId, _: &ExpiryEvent, next: &mut Intents<Self>) {
        next.send_with(order, Cancel, CallOptions::default());
    }
}

fn main() {}
