//! The whole shop on one bus.

use crate::{Cancel, Expiry, Order, Paid, Pay, Picking, Place, Reserve, Reserved, Stock, Takings};

crate::shadows::shadow_the_prelude!();

/// Everything in this crate, wired.
#[framework::command_bus(
    routes(Order: [Place, Pay, Cancel], Stock: [Reserve]),
    queries(Order: [Paid], Stock: [Reserved]),
    sagas(Expiry, Picking),
    projections(Takings),
    crate = framework,
)]
pub struct Shop;
