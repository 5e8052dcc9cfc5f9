use bombay::workflow::{Failed, Flow};
use shop::{Order, OrderId};

#[bombay::workflow(name = "checkout")]
async fn checkout(flow: Flow<Checkout>, _: OrderId) -> Result<(), Failed> {
    flow.event::<Order>(|_| true).await.map(drop)
}

fn main() {}
