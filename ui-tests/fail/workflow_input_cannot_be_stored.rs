use bombay::workflow::{Failed, Flow};
use shop::OrderId;

pub struct Basket;

#[bombay::workflow(name = "checkout")]
pub async fn checkout(_: Flow<Checkout>, _: OrderId, _: Basket) -> Result<(), Failed> {
    Ok(())
}

fn main() {}
