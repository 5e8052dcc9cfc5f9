use bombay::{Intents, Recorded, Timestamp};
use shop::{Lapse, Order, Pay, Place};

#[derive(Debug, Default)]
pub struct Chaser;

#[bombay::saga(name = "chaser")]
impl Chaser {
    #[on(Order)]
    fn placed(_: &Recorded<Order>, next: &mut Intents<Self>) {
        next.set_deadline(Timestamp::MAX, Lapse);
    }
}

#[bombay::command_bus(routes(Order: [Place, Pay]), sagas(Chaser))]
pub struct Kiosk;

fn main() {}
