use bombay::workflow::{Failed, Flow};
use shop::Order;

#[bombay::workflow(name = "checkout", on(Order))]
pub async fn checkout(_: Flow<Checkout>, _: u8) -> Result<(), Failed> {
    Ok(())
}

fn main() {}
