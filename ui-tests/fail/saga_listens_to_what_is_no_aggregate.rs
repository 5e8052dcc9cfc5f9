use bombay::{Intents, Recorded};
use shop::{ExpiryEvent, Order, OrderEvent, OrderId, Pay, Place};

const NAME: &[&str] = &["chaser"];

#[derive(Debug, Default)]
pub struct Chaser;

#[bombay::saga(name = NAME[0], key = OrderId, event = ExpiryEvent)]
impl Chaser {
    #[on(OrderEvent)]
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
