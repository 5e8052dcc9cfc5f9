#[derive(bombay::Indexed)]
#[index(by_score = score)]
pub struct Case {
    pub score: f64,
}

fn main() {}
