#[bombay::aggregate(name = "cart", id = u64, event = shop::OrderEvent)]
pub struct Cart;

pub const STILL_THERE: Cart = Cart;

fn main() {}
