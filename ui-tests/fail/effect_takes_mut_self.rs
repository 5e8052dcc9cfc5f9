use bombay::{EffectError, Never};
use shop::Pay;

pub struct Till;

#[bombay::effects(name = "till", id = u8)]
impl Till {
    #[effect]
    async fn pay(&mut self, _: u8, Pay(cents): Pay) -> Result<u64, EffectError<Never>> {
        Ok(cents)
    }
}

fn main() {}
