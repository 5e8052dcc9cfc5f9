#[derive(bombay::Key, Clone, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    Open,
    Closed(u8),
}

fn main() {}
