use bombay::{EffectError, Never};
use shop::Pay;

pub struct Till;

#[bombay::effects(name = "till", id = u8)]
impl Till {
    #[effect]
    fn pay(&self, _: u8, Pay(cents): Pay) -> Result<u64, EffectError<Never>> {
        Ok(cents)
    }
}

fn main() {}
