//! An aggregate that uses every role.

use core::result;

use framework::{Change, Event, Events, Key, Sender};
use serde::{Deserialize, Serialize};

crate::shadows::shadow_the_prelude!();

/// Tells orders apart.
#[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
#[key(crate = framework)]
pub struct OrderId(pub u64);

/// Places an order for one item.
#[derive(Debug, Serialize, Deserialize)]
pub struct Place(pub u32);

/// Pays this many cents.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pay(pub u64);

/// Gives an order up.
#[derive(Debug, Serialize, Deserialize)]
pub struct Cancel;

/// Asks how many cents have been paid.
pub struct Paid;

/// What happens to an order.
#[derive(Event, Debug, Serialize, Deserialize)]
#[event(crate = framework)]
pub enum OrderEvent {
    /// It was placed.
    #[event(was = "Opened")]
    Placed {
        /// What was ordered.
        #[event(was = "article")]
        item: u32,
    },
    /// This many cents came in.
    #[event(version = 2, upcasts(from_euros))]
    Paid(u64),
    /// It was given up.
    #[event(ends)]
    Cancelled,
}

fn from_euros(euros: u64) -> OrderEvent {
    OrderEvent::Paid(euros * 100)
}

/// An order takes at most 1,000 cents.
#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("that is too much")]
pub struct TooMuch;

/// One customer's order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Order {
    paid: u64,
}

#[framework::aggregate(name = "order", id = OrderId, event = OrderEvent, refusal = TooMuch, snapshot = 1, crate = framework)]
impl Order {
    /// A doc comment is carried to the generated impl.
    #[command(creates)]
    fn place(Place(item): Place) -> OrderEvent {
        OrderEvent::Placed { item }
    }

    #[command(was = "Settle")]
    fn pay(&self, Pay(cents): Pay) -> Events<OrderEvent, 2> {
        let mut events = Events::new();
        _ = events.push(OrderEvent::Paid(cents));
        events
    }

    #[command]
    fn cancel(&self, _: Cancel) -> core::option::Option<OrderEvent> {
        (self.paid == 0).then_some(OrderEvent::Cancelled)
    }

    #[gate(Cancel)]
    fn is_modest(&self, sender: &Sender<'_>) -> result::Result<(), TooMuch> {
        (self.paid < 500 || sender.is_imported()).then_some(()).ok_or(TooMuch)
    }

    #[unique(refusal = |_| TooMuch, version = 2)]
    fn receipt(&self) -> core::option::Option<u64> {
        (self.paid == 999).then_some(self.paid)
    }

    #[query]
    fn paid(&self, _: Paid) -> u64 {
        self.paid
    }

    #[policy]
    fn limit(change: &Change<Self>) -> result::Result<(), TooMuch> {
        (change.after.paid <= 1_000).then_some(()).ok_or(TooMuch)
    }

    #[apply]
    fn apply(&mut self, event: &OrderEvent) {
        if let OrderEvent::Paid(cents) = event {
            self.paid += cents;
        }
    }
}
