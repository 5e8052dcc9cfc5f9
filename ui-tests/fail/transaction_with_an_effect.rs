use bombay::{EffectError, Never};
use shop::{Cancel, Order, OrderId, Pay};

pub struct Terminal;

#[bombay::effects(name = "terminal", id = OrderId)]
impl Terminal {
    #[effect]
    async fn charge(&self, _: OrderId, _: Pay) -> Result<(), EffectError<Never>> {
        Ok(())
    }
}

#[bombay::command_bus(routes(Order: [Cancel]), effects(Terminal: [Pay]))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.transaction().ask(&OrderId(1), Cancel).ask(&OrderId(1), Pay(5)).await;
}

fn main() {}
