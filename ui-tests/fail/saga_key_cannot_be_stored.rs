use bombay::{Intents, Recorded};
use shop::{ExpiryEvent, Order, Pay, Place};

#[derive(Debug, Default)]
pub struct Chaser;

#[bombay::saga(name = "chaser", key = char, event = ExpiryEvent)]
impl Chaser {
    #[on(Order, correlate = |_| 'a')]
    fn placed(&self, _: &Recorded<Order>) -> ExpiryEvent {
        ExpiryEvent::Began
    }

    #[intent]
    fn intent(&self, _: &char, _: &ExpiryEvent, next: &mut Intents<Self>) {
        next.finish();
    }
}

#[bombay::command_bus(routes(Order: [Place, Pay]), sagas(Chaser))]
pub struct Kiosk;

fn main() {}
