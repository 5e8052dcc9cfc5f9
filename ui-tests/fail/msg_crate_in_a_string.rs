#[derive(bombay::Msg)]
#[msg(crate = "bombay")]
pub enum TillMsg {
    Take(u64),
}

fn main() {}
