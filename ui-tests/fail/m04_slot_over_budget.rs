#[derive(bombay::Msg)]
#[msg(slot = 16)]
pub enum TillMsg {
    Take(u64),
    Print([u64; 6]),
}

fn main() {}
