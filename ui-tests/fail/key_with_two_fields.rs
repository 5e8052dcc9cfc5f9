#[derive(bombay::Key, Clone, Debug, PartialEq, Eq, Hash)]
pub struct Seat(pub u8, pub u8);

fn main() {}
