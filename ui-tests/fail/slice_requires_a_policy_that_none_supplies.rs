pub struct Discount(pub fn(u64) -> u64);

#[bombay::slice(requires(Discount))]
pub struct Selling;

#[bombay::command_bus(slices(Selling))]
pub struct Kiosk;

fn main() {}
