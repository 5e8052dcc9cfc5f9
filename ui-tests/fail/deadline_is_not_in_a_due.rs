use bombay::{Intents, Recorded, Timestamp};
use shop::{ExpiryEvent, Lapse, Order, OrderId, Pay, Place};

#[derive(Debug, Default)]
pub struct Chaser;

#[bombay::saga(name = "chaser", key = OrderId, event = ExpiryEvent)]
impl Chaser {
    #[on(Order)]
    fn placed(&self, _: &Recorded<Order>) -> ExpiryEvent {
        ExpiryEvent::Began
    }

    #[deadline]
    fn due(&self, _: Lapse) -> ExpiryEvent {
        ExpiryEvent::Lapsed
    }

    #[intent]
    fn intent(&self, _: &OrderId, _: &ExpiryEvent, next: &mut Intents<Self>) {
        next.set_deadline(Timestamp::MAX, Lapse);
    }
}

#[bombay::command_bus(routes(Order: [Place, Pay]), sagas(Chaser))]
pub struct Kiosk;

fn main() {}
