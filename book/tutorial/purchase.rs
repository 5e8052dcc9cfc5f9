use std::time::Duration;

use bombay::workflow::{Failed, Flow};
use bombay::{CommandId, EffectError, Never};
use serde::{Deserialize, Serialize};

use crate::book::{Barcode, Book, Shelve};

pub const A_MONTH: Duration = Duration::from_hours(30 * 24);

#[derive(Serialize, Deserialize)]
pub struct Order(pub String);

#[derive(Serialize, Deserialize)]
pub struct CancelOrder;

pub struct Supplier;

#[bombay::effects(name = "supplier", id = Barcode)]
impl Supplier {
    /// A real handler would call the supplier's API here, with `_key` as the idempotency key.
    #[effect]
    async fn order(&self, _: Barcode, Order(title): Order, _key: &CommandId) -> Result<u32, EffectError<Never>> {
        println!("the supplier takes an order for {title}");
        Ok(25)
    }

    #[effect]
    async fn cancel(&self, book: Barcode, _: CancelOrder) -> Result<(), EffectError<Never>> {
        println!("the supplier cancels the order for {book:?}");
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Delivered;

#[bombay::workflow(name = "purchase", sends(Supplier: [Order, CancelOrder], Book: [Shelve]), signals(Delivered))]
pub async fn purchase(flow: Flow<Purchase>, book: Barcode, title: String) -> Result<u32, Failed> {
    let price = flow.ask(&book, Order(title)).shielded().await?;
    if let Err(failed) = flow.signal::<Delivered>().timeout(A_MONTH).await {
        flow.ask(&book, CancelOrder).shielded().await?;
        return Err(failed);
    }
    flow.ask(&book, Shelve).shielded().await?;
    Ok(price)
}
