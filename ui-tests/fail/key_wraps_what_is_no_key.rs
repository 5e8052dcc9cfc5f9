#[derive(bombay::Key, Clone, Debug, PartialEq, Eq, Hash)]
pub struct CartId(pub char);

fn main() {}
