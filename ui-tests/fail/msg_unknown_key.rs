#[derive(bombay::Msg)]
#[msg(budgit = 128)]
pub enum TillMsg {
    Take(u64),
}

fn main() {}
