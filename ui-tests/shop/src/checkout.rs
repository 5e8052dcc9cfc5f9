//! An effect and a workflow.

use core::{option, result};

use framework::workflow::{Failed, Flow};
use framework::{EffectError, Never};
use serde::{Deserialize, Serialize};

use crate::{Order, OrderId, Pay};

crate::shadows::shadow_the_prelude!();

/// Charges the customer's card.
#[derive(Serialize, Deserialize)]
pub struct Charge;

/// A card terminal.
pub struct Terminal;

#[framework::effects(name = "terminal", id = OrderId, crate = framework)]
impl Terminal {
    #[effect(concurrency = 2, per_second = 0.5, replay = 0)]
    async fn charge(&self, _: OrderId, _: Charge) -> result::Result<u64, EffectError<Never>> {
        core::future::ready(result::Result::Ok(5)).await
    }
}

/// Charges for an order once the customer agrees.
///
/// # Errors
///
/// If it is cancelled.
#[framework::workflow(
    name = "checkout",
    on(Order, start = |_| option::Option::Some(())),
    sends(Terminal: [Charge], Order: [Pay]),
    signals(Charge),
    children(Checkout),
    crate = framework,
)]
pub async fn checkout(flow: Flow<Checkout>, order: OrderId) -> result::Result<(), Failed> {
    let cents = flow.ask(&order, flow.signal::<Charge>().await?).await?;
    result::Result::Ok(flow.ask(&order, Pay(cents)).await?)
}
