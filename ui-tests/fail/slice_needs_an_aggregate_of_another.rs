use bombay::{Recorded, Rows};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Receipt;

#[bombay::projection(name = "receipt", key = ())]
impl Receipt {
    #[on(shop::Order)]
    fn order(_: &mut Rows<Self>, _: &Recorded<shop::Order>) {}
}

#[bombay::slice(projections(Receipt))]
pub struct Printing;

#[bombay::command_bus(slices(Printing))]
pub struct Kiosk;

fn main() {}
