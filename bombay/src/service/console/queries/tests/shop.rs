//! A domain with one of everything that the console shows.

use std::time::Duration;

use bombay::{Due, Intents, Recorded, Refused, Rows};
use serde::{Deserialize, Serialize};

pub const DAY: Duration = Duration::from_hours(24);

#[derive(Serialize, Deserialize)]
pub struct Place(pub String);

/// A command that makes an order record four events at once.
#[derive(Serialize, Deserialize)]
pub struct Touch;

#[derive(Serialize, Deserialize)]
pub struct Expire;

#[derive(Serialize, Deserialize)]
pub struct Restock;

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum OrderEvent {
    Placed { note: String },
    Touched,
    Expired,
}

#[derive(Debug, Default)]
pub struct Order;

#[bombay::aggregate(name = "order", id = u64, event = OrderEvent)]
impl Order {
    #[command(creates)]
    fn place(Place(note): Place) -> OrderEvent {
        OrderEvent::Placed { note }
    }

    #[command]
    fn touch(&self, _: Touch) -> [OrderEvent; 4] {
        [(); 4].map(|()| OrderEvent::Touched)
    }

    #[command]
    fn expire(&self, _: Expire) -> OrderEvent {
        OrderEvent::Expired
    }

    #[command]
    fn restock(&self, _: Restock) -> Option<OrderEvent> {
        None
    }

    #[apply]
    fn apply(&mut self, _: &OrderEvent) {}
}

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum ExpiryEvent {
    Began(bombay::Timestamp),
    RanOut,
    Bounced,
}

#[derive(Serialize, Deserialize)]
pub struct Timeout;

#[derive(Debug, Default)]
pub struct Expiry;

#[bombay::saga(name = "expiry", key = u64, event = ExpiryEvent, sends(Order: [Expire, Restock]))]
impl Expiry {
    #[on(Order)]
    fn placed(&self, recorded: &Recorded<Order>) -> Option<ExpiryEvent> {
        matches!(recorded.event, OrderEvent::Placed { .. }).then(|| ExpiryEvent::Began(recorded.time() + 30 * DAY))
    }

    #[deadline]
    fn timed_out(&self, _: &Due<Timeout>) -> ExpiryEvent {
        ExpiryEvent::RanOut
    }

    #[refused]
    fn bounced(&self, _: &Refused<Order, Restock>) -> ExpiryEvent {
        ExpiryEvent::Bounced
    }

    #[intent]
    fn intent(&self, order: &u64, event: &ExpiryEvent, next: &mut Intents<Self>) {
        match *event {
            ExpiryEvent::Began(until) => next.set_deadline(until, Timeout),
            ExpiryEvent::RanOut => {
                next.send(order, Expire);
                next.send(&0, Restock);
            }
            ExpiryEvent::Bounced => next.finish(),
        }
    }
}

/// A projection that fails on an order whose note starts with `!`.
#[derive(Default, Serialize, Deserialize)]
pub struct Notes;

#[bombay::projection(name = "notes", key = u64)]
impl Notes {
    #[on(Order)]
    fn note(_: &mut Rows<Self>, recorded: &Recorded<Order>) -> Result<(), bombay::BoxError> {
        match &recorded.event {
            OrderEvent::Placed { note } if note.starts_with('!') => Err(note.clone().into()),
            _ => Ok(()),
        }
    }
}

#[bombay::command_bus(routes(Order: [Place, Touch, Expire, Restock]), sagas(Expiry), projections(Notes))]
pub struct Shop;
