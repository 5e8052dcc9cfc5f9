use bombay::workflow::{Failed, Flow};
use shop::{Order, OrderId, Pay, Place};

#[bombay::workflow(name = "checkout", sends(Order: [Pay]))]
pub async fn checkout(flow: Flow<Checkout>, order: OrderId) -> Result<(), Failed> {
    Ok(flow.ask(&order, Pay(5)).await?)
}

#[bombay::command_bus(routes(Order: [Place]), workflows(Checkout))]
pub struct Kiosk;

fn main() {}
