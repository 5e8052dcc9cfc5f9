use bombay::{Due, Intents, Recorded};
use shop::{Lapse, Order, Pay, Place};

#[derive(Debug, Default)]
pub struct Chaser;

#[bombay::saga(name = "chaser")]
impl Chaser {
    #[on(Order)]
    fn placed(_: &Recorded<Order>, _: &mut Intents<Self>) {}

    #[deadline]
    fn lapsed(_: &Due<Lapse>, _: &mut Intents<Self>) {}
}

#[bombay::command_bus(routes(Order: [Place, Pay]), sagas(Chaser))]
pub struct Kiosk;

fn main() {}
