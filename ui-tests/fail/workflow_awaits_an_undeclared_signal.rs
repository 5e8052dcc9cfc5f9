use bombay::workflow::{Failed, Flow};
use shop::{OrderId, Pay};

#[bombay::workflow(name = "checkout")]
async fn checkout(flow: Flow<Checkout>, _: OrderId) -> Result<(), Failed> {
    flow.signal::<Pay>().await.map(drop)
}

fn main() {}
