use bombay::workflow::{Failed, Flow};
use shop::OrderId;

#[bombay::workflow(name = "checkout", signal(Pay))]
pub async fn checkout(_: Flow<Checkout>, _: OrderId) -> Result<(), Failed> {
    Ok(())
}

fn main() {}
