use bombay::{EffectError, Never};
use shop::Pay;

pub struct Slip(pub u64);

pub struct Till;

#[bombay::effects(name = "till", id = u8)]
impl Till {
    #[effect]
    async fn pay(&self, _: u8, Pay(cents): Pay) -> Result<Slip, EffectError<Never>> {
        Ok(Slip(cents))
    }
}

fn main() {}
