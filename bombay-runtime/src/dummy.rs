//! An actor that does nothing, for unit tests that need an actor type but never run it.

use core::convert::Infallible;

use crate::{Actor, Context, Msg};

pub struct Dummy;

#[derive(Debug)]
pub struct Ping;

impl Msg for Ping {
    type Slot = Self;

    fn pack(self) -> Self {
        self
    }

    fn unpack(slot: Self) -> Self {
        slot
    }
}

impl Actor for Dummy {
    type Msg = Ping;
    type Error = Infallible;

    async fn handle(&mut self, _: Ping, _: &mut Context<Self>) -> Result<(), Infallible> {
        Ok(())
    }
}
