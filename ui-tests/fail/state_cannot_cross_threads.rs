use std::cell::Cell;

use bombay::{Recorded, RowError, Rows};
use serde::{Deserialize, Serialize};
use shop::{OrderEvent, Paid, Pay};

#[derive(Debug, Default)]
pub struct Cart {
    items: Cell<u32>,
}

#[bombay::aggregate(name = "cart", id = u64, event = OrderEvent, always_exists)]
impl Cart {
    #[command]
    fn pay(&self, pay: Pay) -> OrderEvent {
        OrderEvent::Paid(pay.0)
    }

    #[query]
    fn paid(&self, _: Paid) -> u32 {
        self.items.get()
    }

    #[apply]
    fn apply(&mut self, _: &OrderEvent) {
        self.items.update(|items| items + 1);
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Payments(u32);

#[bombay::projection(name = "payments", key = u64)]
impl Payments {
    #[on(Cart)]
    fn cart(rows: &mut Rows<Self>, recorded: &Recorded<Cart>) -> Result<(), RowError> {
        rows.entry(&recorded.id)?.0 += u32::from(matches!(recorded.event, OrderEvent::Paid(_)));
        Ok(())
    }
}

#[bombay::command_bus(routes(Cart: [Pay]), queries(Cart: [Paid]), projections(Payments))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.ask(&1, Pay(5)).await;
}

fn main() {}
