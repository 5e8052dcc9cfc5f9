use bombay::blobs::Blob;
use serde::{Deserialize, Serialize};
use shop::OrderEvent;

#[derive(Serialize, Deserialize)]
pub struct Hear(Blob);

#[derive(Debug, Default)]
pub struct Cart(Vec<Blob>);

#[bombay::aggregate(name = "cart", id = u64, event = OrderEvent, always_exists)]
impl Cart {
    #[command]
    fn hear(&self, _: Hear) -> OrderEvent {
        OrderEvent::Paid(self.0.len() as _)
    }

    #[blobs(max_bytes = 1024)]
    fn receipts(&self) -> &[Blob] {
        &self.0
    }

    #[apply]
    fn apply(&mut self, _: &OrderEvent) {}
}

#[bombay::command_bus(routes(Cart: [Hear]))]
pub struct Kiosk;

fn main() {}
