//! The actor that hosts one identity in memory. It needs no store, and no `std`.

use core::convert::Infallible;

use bombay::nexus::{AggregateState, Handle};
use bombay::{Actor, Context, Msg, Reply, Shared, Version};

use crate::identity::{Accept, Identity};
use crate::keri::Message;
use crate::refusal::Refusal;

// ANCHOR: actor
/// `Shared` is an `Arc` under `multi-thread`, and an `Rc` under `single-thread`.
#[derive(Default)]
pub struct Keeper(Shared<Identity>);

#[derive(Msg)]
#[expect(clippy::large_enum_variant, reason = "the mailbox boxes it")]
pub enum KeeperMsg {
    Accept(Message, Reply<Result<Version, Refusal>>),
    /// The identity as it is now. Later events do not change the reader's copy.
    Read(Reply<Shared<Identity>>),
}

impl Actor for Keeper {
    type Msg = KeeperMsg;
    type Error = Infallible;

    async fn handle(&mut self, msg: KeeperMsg, _: &mut Context<Self>) -> Result<(), Infallible> {
        match msg {
            KeeperMsg::Accept(message, reply) => reply.send(self.accept(message)),
            KeeperMsg::Read(reply) => reply.send(self.0.clone()),
        }
        Ok(())
    }
}

impl Keeper {
    fn accept(&mut self, message: Message) -> Result<Version, Refusal> {
        for event in Identity::handle(&self.0, Accept(message))?.iter().flatten() {
            let identity = Shared::make_mut(&mut self.0);
            *identity = AggregateState::apply(core::mem::take(identity), event);
        }
        Ok(self.0.version())
    }
}
// ANCHOR_END: actor
