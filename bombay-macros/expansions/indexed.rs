#[derive(Indexed)]
#[index(queue = (officer, euros), by_word = words(applicant))]
pub struct Case {
    officer: Option<String>,
    euros: u32,
    applicant: String,
}
