use shop::{Order, Place};

pub struct Index;

impl bombay::Sink for Index {
    const NAME: &str = "index";
}

#[bombay::command_bus(routes(Order: [Place]), sinks(Index: [Order]))]
pub struct Kiosk;

fn main() {}
