use bombay::{Intents, Recorded};
use shop::{Cancel, Expiry, ExpiryEvent, Order, OrderId, Place};

#[derive(Debug, Default)]
pub struct Chaser;

#[bombay::saga(name = "expiry", key = OrderId, event = ExpiryEvent)]
impl Chaser {
    #[on(Order)]
    fn placed(&self, _: &Recorded<Order>) -> ExpiryEvent {
        ExpiryEvent::Began
    }

    #[intent]
    fn intent(&self, _: &OrderId, _: &ExpiryEvent, next: &mut Intents<Self>) {
        next.finish();
    }
}

#[bombay::command_bus(routes(Order: [Place, Cancel]), sagas(Expiry, Chaser))]
pub struct Kiosk;

fn main() {}
