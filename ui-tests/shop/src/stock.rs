//! An aggregate with another type of id, and no creating command.

use framework::Event;
use serde::{Deserialize, Serialize};

crate::shadows::shadow_the_prelude!();

/// Sets one piece aside.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reserve;

/// Asks how many pieces are set aside.
pub struct Reserved;

/// What happens to the stock of an item.
#[derive(Event, Debug, Serialize, Deserialize)]
#[event(crate = framework)]
pub enum StockEvent {
    /// One piece was set aside.
    Reserved,
}

/// The stock of one item.
#[derive(Debug, Default)]
pub struct Stock(u32);

#[framework::aggregate(name = "stock", id = u32, event = StockEvent, always_exists, crate = framework)]
impl Stock {
    #[command]
    fn reserve(&self, _: Reserve) -> StockEvent {
        StockEvent::Reserved
    }

    #[query]
    fn reserved(&self, _: Reserved) -> u32 {
        self.0
    }

    #[apply]
    fn apply(&mut self, _: &StockEvent) {
        self.0 += 1;
    }
}
