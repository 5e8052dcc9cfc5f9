use bombay::workflow::{Failed, Flow};
use shop::{Order, OrderId, Place};

#[bombay::workflow(name = "checkout")]
pub async fn checkout(_: Flow<Checkout>, _: OrderId) -> Result<(), Failed> {
    Ok(())
}

#[bombay::command_bus(routes(Order: [Place]))]
pub struct Kiosk;

pub fn find(kiosk: &Kiosk, order: &OrderId) {
    let _ = kiosk.workflow::<Checkout>(order);
}

fn main() {}
