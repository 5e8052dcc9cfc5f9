use bombay::workflow::{Failed, Flow};
use shop::{OrderId, Pay};

#[bombay::workflow(name = "checkout")]
async fn checkout(flow: Flow<Checkout>, order: OrderId) -> Result<(), Failed> {
    Ok(flow.ask(&order, Pay(5)).await?)
}

fn main() {}
