#[derive(bombay::Indexed)]
#[index(queue = (officer, euros))]
pub struct Case {
    pub officer: String,
    pub euros: u32,
}

fn main() {
    let _ = Case::QUEUE.under(&5_000_u32);
}
