#[derive(bombay::Msg)]
pub struct Take(pub u64);

pub struct Till;

impl bombay::Actor for Till {
    type Msg = Take;
    type Error = std::convert::Infallible;

    async fn handle(&mut self, _: Take, _: &mut bombay::Context<Self>) -> Result<(), Self::Error> {
        Ok(())
    }
}

fn main() {}
