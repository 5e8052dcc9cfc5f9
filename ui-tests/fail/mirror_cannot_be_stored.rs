#[bombay::mirror(name = "prices", key = u32, from = "catalogue")]
pub struct Price(u64);

fn main() {}
