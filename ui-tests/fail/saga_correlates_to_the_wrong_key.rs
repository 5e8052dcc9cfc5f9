use bombay::{Intents, Recorded};
use shop::{ExpiryEvent, Order, OrderId, Pay, Place};

fn by_number(recorded: &Recorded<Order>) -> u64 {
    recorded.id.0
}

#[derive(Debug, Default)]
pub struct Chaser;

#[bombay::saga(name = "chaser", key = OrderId, event = ExpiryEvent)]
impl Chaser {
    #[on(Order, correlate = by_number)]
    fn placed(&self, _: &Recorded<Order>) -> ExpiryEvent {
        ExpiryEvent::Began
    }

    #[intent]
    fn intent(&self, _: &OrderId, _: &ExpiryEvent, next: &mut Intents<Self>) {
        next.finish();
    }
}

#[bombay::command_bus(routes(Order: [Place, Pay]), sagas(Chaser))]
pub struct Kiosk;

fn main() {}
