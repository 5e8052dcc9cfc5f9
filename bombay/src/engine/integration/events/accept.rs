//! What a service declares to accept another's integration events.

use std::any::{TypeId, type_name};
use std::marker::PhantomData;

use super::publish::Published;
use crate::domain::aggregate::IdentifiedBy;
use crate::domain::codec;
use crate::domain::intents::{Intent, MAX_INTENTS};
use crate::domain::key::id_bytes;
use crate::engine::command::HandledBy;
use crate::{Error, Stored, Timestamp};

/// A bus that turns the integration event `E` into commands.
///
/// ```
/// # use book::*;
/// # use bombay::integration::{Accepts, Commands, Inbound, InboxError, Published};
/// # #[derive(serde::Serialize, serde::Deserialize)] struct Delivered { barcode: u32 }
/// # impl Published for Delivered { const NAME: &'static str = "book.delivered"; }
/// #[bombay::command_bus(routes(Book: [Shelve]), inbox(Delivered))]
/// struct Branch;
///
/// impl Accepts<Delivered> for Branch {
///     const FROM: &'static [&'static str] = &["supplier"];
///     fn accept(inbound: Inbound<Delivered>, commands: &mut Commands<Self>) -> Result<(), InboxError> {
///         commands.send(&Barcode(inbound.event.barcode), Shelve);
///         Ok(())
///     }
/// }
/// # fn main() {}
/// ```
#[diagnostic::on_unimplemented(
    message = "the bus `{Self}` does not say which commands `{E}` becomes",
    note = "add `impl bombay::integration::Accepts<{E}> for {Self}`"
)]
pub trait Accepts<E: Published>: Sized {
    /// The names of the services that the event may come from.
    const FROM: &'static [&'static str];

    /// Adds the commands that follow from `inbound` to `commands`. This may be called any number of times for one
    /// event, and must decide the same each time. If it fails, no command is sent.
    fn accept(inbound: Inbound<E>, commands: &mut Commands<Self>) -> Result<(), InboxError>;
}

/// An integration event that has arrived.
///
/// See [`Accepts`] for an example.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inbound<E> {
    /// The event's content.
    pub event: E,
    /// The name of the service that published the event.
    pub from: &'static str,
    /// When the event happened in the service that published it.
    pub time: Timestamp,
}

/// Why [`Accepts::accept`] did not take an inbound event. Each variant makes the event a dead letter, with the
/// variant's text as the reason. An event's key is the aggregate instance that it came from.
///
/// See [`Accepts`] for an example.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InboxError {
    /// The inbox's [`OnFailure`](crate::OnFailure) applies. By default the event is tried again, and later events of
    /// its key wait.
    #[error("{0}")]
    Retry(String),
    /// The event waits for an operator, and later events of its key wait behind it.
    #[error("{0}")]
    Park(String),
    /// The event is not retried automatically, and later events of its key go on. A panic in `accept` has the same
    /// result.
    #[error("{0}")]
    Terminal(String),
}

/// Collects the commands to the bus `B` that follow from one inbound event, up to 1,000.
///
/// See [`Accepts`] for an example.
pub struct Commands<B> {
    pub(super) collected: Result<Vec<Intent>, Error>,
    bus: PhantomData<fn(B)>,
}

impl<B> Commands<B> {
    pub(super) fn new() -> Self {
        Self { collected: Ok(Vec::new()), bus: PhantomData }
    }

    /// Sends `command` to the instance `id` of its target, after the commands that were added before it. The command
    /// takes effect exactly once.
    pub fn send<C: HandledBy<B, Target: IdentifiedBy<I>> + Stored, I>(&mut self, id: &I, command: C) {
        let Ok(collected) = &mut self.collected else { return };
        let intent = id_bytes(C::Target::id(id)).and_then(|id| {
            let payload = codec::encode_command(&command)?;
            Ok(Intent::Send {
                command: TypeId::of::<C>(),
                type_name: type_name::<C>(),
                id,
                payload,
                options: Default::default(),
            })
        });
        match intent {
            Ok(intent) if collected.len() < MAX_INTENTS => collected.push(intent),
            Ok(_) => self.collected = Err(Error::TooMany(MAX_INTENTS)),
            Err(error) => self.collected = Err(error),
        }
    }
}

/// A marker type: pass it to [`Options::consumer`](crate::Options::consumer) to set the options of the inbox's
/// consumers, which are named `inbox:PRODUCER`.
///
/// ```
/// use bombay::integration::{Inbox, Outbox};
/// use bombay::{ConsumerOptions, OnFailure, Options};
///
/// let options = Options::new("library-data")
///     .consumer::<Inbox>(ConsumerOptions::default().on_failure(OnFailure::Skip))
///     .consumer::<Outbox>(ConsumerOptions::default().skip_history());
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Inbox;
