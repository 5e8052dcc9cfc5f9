use std::cell::Cell;

use bombay::{Intents, Recorded};
use shop::{Cancel, ExpiryEvent, Order, OrderId, Place};

#[derive(Debug, Default)]
pub struct Chaser {
    events: Cell<u32>,
}

#[bombay::saga(name = "chaser", key = OrderId, event = ExpiryEvent, sends(Order: [Cancel]))]
impl Chaser {
    #[on(Order)]
    fn placed(&self, _: &Recorded<Order>) -> ExpiryEvent {
        ExpiryEvent::Began
    }

    #[apply]
    fn apply(&mut self, _: &ExpiryEvent) {
        self.events.update(|events| events + 1);
    }

    #[intent]
    fn intent(&self, order: &OrderId, _: &ExpiryEvent, next: &mut Intents<Self>) {
        next.send(order, Cancel);
    }
}

#[bombay::command_bus(routes(Order: [Place, Cancel]), sagas(Chaser))]
pub struct Kiosk;

fn main() {}
