#[derive(bombay::Indexed)]
#[index(queue = (officer, desc(euros)))]
pub struct Case {
    pub officer: String,
    pub euros: u32,
}

fn main() {
    let _ = Case::QUEUE.under("ann");
}
