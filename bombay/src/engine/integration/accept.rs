//! What a service declares to accept another's integration events.

use std::any::{TypeId, type_name};
use std::marker::PhantomData;

use super::Published;
use crate::domain::aggregate::IdentifiedBy;
use crate::domain::codec;
use crate::domain::intents::{Intent, MAX_INTENTS};
use crate::domain::key::id_bytes;
use crate::engine::command::HandledBy;
use crate::{Error, Stored, Timestamp};

/// A bus that turns the integration event `E` into commands.
#[diagnostic::on_unimplemented(
    message = "the bus `{Self}` does not say which commands `{E}` becomes",
    note = "add `impl bombay::integration::Accepts<{E}> for {Self}`"
)]
pub trait Accepts<E: Published>: Sized {
    /// The names of the services that it may come from.
    const FROM: &'static [&'static str];

    /// Decides on the commands that follow from `inbound`. It may be called any number of times for one event, and must
    /// decide the same each time. If it fails, none is sent.
    fn accept(inbound: Inbound<E>, commands: &mut Commands<Self>) -> Result<(), InboxError>;
}

/// An integration event that has arrived.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inbound<E> {
    /// The event.
    pub event: E,
    /// The name of the service that published it.
    pub from: &'static str,
    /// When it happened there.
    pub time: Timestamp,
}

/// Why an inbound event is not taken. Each makes it a dead letter, with this text as the reason.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InboxError {
    /// The inbox's [`OnFailure`](crate::OnFailure) applies. By default it is tried again, and later events of its key
    /// wait.
    #[error("{0}")]
    Retry(String),
    /// It waits for an operator, and later events of its key wait behind it.
    #[error("{0}")]
    Park(String),
    /// It is set aside, and later events of its key go on. A panic is this too.
    #[error("{0}")]
    Terminal(String),
}

/// Collects the commands to the bus `B` that follow from one inbound event, up to 1,000.
pub struct Commands<B> {
    pub(super) collected: Result<Vec<Intent>, Error>,
    bus: PhantomData<fn(B)>,
}

impl<B> Commands<B> {
    pub(super) fn new() -> Self {
        Self { collected: Ok(Vec::new()), bus: PhantomData }
    }

    /// Sends `command` to the instance `id` of its target, after those before it. It takes effect exactly once.
    pub fn send<C: HandledBy<B, Target: IdentifiedBy<I>> + Stored, I>(&mut self, id: &I, command: C) {
        let Ok(collected) = &mut self.collected else { return };
        let intent = id_bytes(C::Target::id(id)).and_then(|id| {
            let payload = codec::encode_readable(&command)?;
            Ok(Intent::Send { command: TypeId::of::<C>(), type_name: type_name::<C>(), id, payload })
        });
        match intent {
            Ok(intent) if collected.len() < MAX_INTENTS => collected.push(intent),
            Ok(_) => self.collected = Err(Error::TooMany(MAX_INTENTS)),
            Err(error) => self.collected = Err(error),
        }
    }
}

/// Stands for the consumers `inbox:PRODUCER` in [`Options::consumer`](crate::Options::consumer).
#[derive(Debug)]
#[non_exhaustive]
pub struct Inbox;
