use shop::Pay;

#[derive(bombay::Event, Debug)]
pub enum CartEvent {
    Filled,
}

#[derive(Debug, Default)]
pub struct Cart;

#[bombay::aggregate(name = "cart", id = u64, event = CartEvent, always_exists)]
impl Cart {
    #[command]
    fn pay(&self, _: Pay) -> CartEvent {
        CartEvent::Filled
    }
}

#[bombay::command_bus(routes(Cart: [Pay]))]
pub struct Kiosk;

pub async fn run(kiosk: Kiosk) {
    _ = kiosk.ask(&1, Pay(5)).await;
}

fn main() {}
