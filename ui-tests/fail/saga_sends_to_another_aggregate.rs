use bombay::{Intents, Recorded};
use shop::{Order, Pay, Place, Stock};

#[derive(Debug, Default)]
pub struct Chaser;

#[bombay::saga(name = "chaser", sends(Stock: [Pay]))]
impl Chaser {
    #[on(Order)]
    fn placed(_: &Recorded<Order>, next: &mut Intents<Self>) {
        next.send(&1, Pay(5));
    }
}

#[bombay::command_bus(routes(Order: [Place, Pay]), sagas(Chaser))]
pub struct Kiosk;

fn main() {}
