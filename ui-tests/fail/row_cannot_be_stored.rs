use bombay::{Recorded, RowError, Rows};
use shop::{Order, Place};

const NAME: &[&str] = &["count"];

pub struct Count(pub u64);

#[bombay::projection(name = NAME[0], key = u64)]
impl Count {
    #[on(Order)]
    fn count(rows: &mut Rows<Self>, _: &Recorded<Order>) -> Result<(), RowError> {
        rows.get(&1).map(|_| ())
    }
}

#[bombay::command_bus(routes(Order: [Place]), projections(Count))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.view::<Count>().get(&1).await;
}

fn main() {}
