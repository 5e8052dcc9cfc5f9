use bombay::{Due, Intents, Recorded};
use shop::{ExpiryEvent, Order, OrderId, Pay, Place};

pub struct Reminder;

#[derive(Debug, Default)]
pub struct Chaser;

#[bombay::saga(name = "chaser", key = OrderId, event = ExpiryEvent)]
impl Chaser {
    #[on(Order)]
    fn placed(&self, _: &Recorded<Order>) -> ExpiryEvent {
        ExpiryEvent::Began
    }

    #[deadline]
    fn due(&self, _: &Due<Reminder>) -> ExpiryEvent {
        ExpiryEvent::Lapsed
    }

    #[intent]
    fn intent(&self, _: &OrderId, _: &ExpiryEvent, next: &mut Intents<Self>) {
        next.finish();
    }
}

#[bombay::command_bus(routes(Order: [Place, Pay]), sagas(Chaser))]
pub struct Kiosk;

fn main() {}
