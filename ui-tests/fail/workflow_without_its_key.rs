use bombay::workflow::{Failed, Flow};

#[bombay::workflow(name = "checkout")]
pub async fn checkout(_: Flow<Checkout>) -> Result<(), Failed> {
    Ok(())
}

fn main() {}
