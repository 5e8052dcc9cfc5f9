#[derive(bombay::Msg)]
#[msg(strict)]
pub enum TillMsg {
    Take(u64),
    Print([u8; 4096]),
}

fn main() {}
