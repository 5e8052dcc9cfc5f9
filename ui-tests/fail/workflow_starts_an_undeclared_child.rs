use bombay::workflow::{Failed, Flow};
use shop::OrderId;

#[bombay::workflow(name = "checkout")]
async fn checkout(flow: Flow<Checkout>, order: OrderId) -> Result<(), Failed> {
    flow.child::<Checkout>(&order, ()).await
}

fn main() {}
