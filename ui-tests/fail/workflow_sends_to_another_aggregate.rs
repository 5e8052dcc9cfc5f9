use bombay::workflow::{Failed, Flow};
use shop::{Order, Pay, Place, Stock};

#[bombay::workflow(name = "chase", sends(Stock: [Pay]))]
pub async fn chase(_: Flow<Chase>, _: u64) -> Result<(), Failed> {
    Ok(())
}

#[bombay::command_bus(routes(Order: [Place, Pay]), workflows(Chase))]
pub struct Kiosk;

fn main() {}
