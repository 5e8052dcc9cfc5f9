pub struct Discount(pub fn(u64) -> u64);

#[bombay::slice(requires(Discount))]
pub struct Selling;

#[bombay::slice()]
pub struct Members;

#[bombay::command_bus(slices(Selling, Members), policies(Discount: Members))]
pub struct Kiosk;

fn main() {}
