#[derive(bombay::Indexed)]
#[index(queue = (oficer, euros))]
pub struct Case {
    pub officer: String,
    pub euros: u32,
}

fn main() {}
