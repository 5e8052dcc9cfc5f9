use bombay::{Recorded, Rows};
use serde::{Deserialize, Serialize};
use shop::{Order, OrderEvent, Place};

#[derive(Default, Serialize, Deserialize)]
pub struct Sales(u32);

#[bombay::projection(name = "sales", key = ())]
impl Sales {
    #[on(OrderEvent)]
    fn order(_: &mut Rows<Self>, _: &Recorded<OrderEvent>) {}
}

#[bombay::command_bus(routes(Order: [Place]), projections(Sales))]
pub struct Kiosk;

fn main() {}
