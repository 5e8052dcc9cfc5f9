#[bombay::command_bus(mirrors(shop::Takings))]
pub struct Kiosk;

fn main() {}
