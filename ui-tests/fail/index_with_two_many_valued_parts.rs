#[derive(bombay::Indexed)]
#[index(by_both = (each(tags), words(title)))]
pub struct Case {
    pub tags: Vec<String>,
    pub title: String,
}

fn main() {}
