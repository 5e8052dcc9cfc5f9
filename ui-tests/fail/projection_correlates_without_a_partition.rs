use bombay::{Recorded, Rows};
use serde::{Deserialize, Serialize};
use shop::{Order, Place};

#[derive(Serialize, Deserialize)]
pub struct Count(pub u64);

#[bombay::projection(name = "count", key = u64)]
impl Count {
    #[on(Order, correlate = |recorded| recorded.id.0)]
    fn count(_: &mut Rows<Self>, _: &Recorded<Order>) {}
}

#[bombay::command_bus(routes(Order: [Place]), projections(Count))]
pub struct Kiosk;

fn main() {}
