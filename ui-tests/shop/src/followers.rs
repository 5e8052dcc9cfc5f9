//! A saga, a pure reactor and a projection.

use core::{option, result};

use framework::{Due, Event, Intents, Recorded, Refused, RowError, Rows};
use serde::{Deserialize, Serialize};

use crate::{Cancel, Order, OrderEvent, OrderId, Reserve, Stock};

crate::shadows::shadow_the_prelude!();

/// The deadline for paying.
#[derive(Serialize, Deserialize)]
pub struct Lapse;

/// What happens while an order waits for its payment.
#[derive(Event, Debug, Serialize, Deserialize)]
#[event(crate = framework)]
pub enum ExpiryEvent {
    /// The wait began.
    Began,
    /// The time ran out.
    Lapsed,
    /// There is nothing left to cancel.
    Over,
}

/// Cancels an order that is never paid.
#[derive(Debug, Default)]
pub struct Expiry;

#[framework::saga(name = "expiry", key = OrderId, event = ExpiryEvent, sends(Order: [Cancel]), crate = framework)]
impl Expiry {
    #[on(Order, correlate = |recorded| recorded.id.clone())]
    fn placed(&self, recorded: &Recorded<Order>) -> option::Option<ExpiryEvent> {
        matches!(recorded.event, OrderEvent::Placed { .. }).then_some(ExpiryEvent::Began)
    }

    #[deadline]
    fn lapsed(&self, _: &Due<Lapse>) -> ExpiryEvent {
        ExpiryEvent::Lapsed
    }

    #[refused]
    fn refused(&self, _: &Refused<Order, Cancel>) -> ExpiryEvent {
        ExpiryEvent::Over
    }

    #[intent]
    fn intent(&self, order: &OrderId, event: &ExpiryEvent, next: &mut Intents<Self>) {
        match event {
            ExpiryEvent::Began => next.set_deadline(framework::Timestamp::MAX, Lapse),
            ExpiryEvent::Lapsed => next.send(order, Cancel),
            ExpiryEvent::Over => next.finish(),
        }
    }
}

/// Reserves what is ordered.
pub struct Picking;

#[framework::saga(name = "picking", sends(Stock: [Reserve]), crate = framework)]
impl Picking {
    #[on(Order)]
    fn placed(recorded: &Recorded<Order>, next: &mut Intents<Self>) {
        if let OrderEvent::Placed { item } = recorded.event {
            next.send(&item, Reserve);
        }
    }
}

/// All cents paid.
#[derive(Default, Serialize, Deserialize)]
pub struct Takings(pub u64);

#[framework::projection(name = "takings", key = (), crate = framework)]
impl Takings {
    #[on(Order)]
    fn paid(rows: &mut Rows<Self>, recorded: &Recorded<Order>) -> result::Result<(), RowError> {
        let OrderEvent::Paid(cents) = recorded.event else { return result::Result::Ok(()) };
        rows.entry(&()).map(|row| row.0 += cents)
    }
}
