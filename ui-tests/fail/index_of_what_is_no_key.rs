#[derive(bombay::Indexed)]
#[index(by_tag = tags)]
pub struct Case {
    pub tags: Vec<String>,
}

fn main() {}
