#[derive(bombay::Indexed)]
#[index(by_tag = each(tag))]
pub struct Case {
    pub tag: String,
}

fn main() {}
