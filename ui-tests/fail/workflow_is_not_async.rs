use bombay::workflow::{Failed, Flow};
use shop::OrderId;

#[bombay::workflow(name = "checkout")]
pub fn checkout(_: Flow<Checkout>, _: OrderId) -> Result<(), Failed> {
    Ok(())
}

fn main() {}
