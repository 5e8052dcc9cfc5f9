//! Entities: actors that are addressed by id, started on demand and passivated when idle.
//!
//! At most one incarnation of an id runs at a time, and callers never hold a reference to it.

mod directory;
mod idle;
mod incarnation;
mod lifecycle;
mod options;
mod registry;
mod table;

use core::fmt;
use core::hash::Hash;

pub use directory::Directory;
use incarnation::Factory;
pub use lifecycle::Generation;
pub use options::EntityOptions;
use registry::{Address, EntityRegistry};

use crate::platform::Shared;
use crate::send::{Door, SendContext};
use crate::{Actor, Ask, MaybeSend, MaybeSync, Msg, Reply, SendError, StopReason, Tell};

/// The bounds on an entity's id. Every type that meets them implements this trait.
pub trait EntityId: Clone + Eq + Hash + MaybeSend + MaybeSync + 'static {}
impl<T: Clone + Eq + Hash + MaybeSend + MaybeSync + 'static> EntityId for T {}

/// All the entities of one type. It is cheap to clone; dropping the last clone drains them.
///
/// The first message to an id starts its actor. If that actor fails or stops itself, the messages still
/// queued go to a fresh one.
///
/// ```
/// # extern crate bombay_runtime as bombay;
/// # use bombay::*;
/// # use bombay_macros::Msg;
/// # #[derive(Msg)] enum CartMsg { Add(&'static str), Count(Reply<usize>) }
/// # #[derive(Default)] struct Cart;
/// # impl Cart { async fn load(_: u64) -> Result<Self, BoxError> { Ok(Cart) } }
/// # impl Actor for Cart {
/// #     type Msg = CartMsg;
/// #     type Error = BoxError;
/// #     async fn handle(&mut self, _: CartMsg, _: &mut Context<Self>) -> Result<(), BoxError> { Ok(()) }
/// # }
/// # async fn example() -> Result<(), BoxError> {
/// let carts = Entities::new(EntityOptions::default(), Cart::load);
/// carts.tell(&7, CartMsg::Add("tea")).await?;
/// let items = carts.ask(&7, CartMsg::Count).await?;
/// # Ok(()) }
/// # fn main() {}
/// ```
pub struct Entities<Id: EntityId, A: Actor>(Shared<CloseOnDrop<Id, A>>);

/// Closes the registry when the last `Entities` is dropped. The entities' own tasks hold the registry too, so its
/// reference count cannot tell when that is.
struct CloseOnDrop<Id: EntityId, A: Actor>(Shared<EntityRegistry<Id, A>>);

impl<Id: EntityId, A: Actor> Drop for CloseOnDrop<Id, A> {
    fn drop(&mut self) {
        drop(self.0.close());
    }
}

impl<Id: EntityId, A: Actor> Entities<Id, A> {
    /// Entities of this process alone, each built by `start` from its id.
    ///
    /// They run on the tokio runtime that this is called in. If there is none, each runs on that of the sender
    /// who starts it, and a sender outside any runtime panics, as `tokio::spawn` does.
    pub fn new<F>(options: EntityOptions, start: impl Fn(Id) -> F + MaybeSend + MaybeSync + 'static) -> Self
    where
        F: Future<Output = Result<A, A::Error>> + MaybeSend + 'static,
    {
        Self::with_directory(options, directory::Local, start)
    }

    /// Entities that run here only while `directory` allows it.
    pub fn with_directory<F>(
        options: EntityOptions,
        directory: impl Directory<Id>,
        start: impl Fn(Id) -> F + MaybeSend + MaybeSync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<A, A::Error>> + MaybeSend + 'static,
    {
        let factory = Shared::new(Factory { directory, start });
        let registry = EntityRegistry::new(options, move |registry, launch| {
            incarnation::launch(registry, launch, factory.clone())
        });
        Self(Shared::new(CloseOnDrop(registry)))
    }

    fn registry(&self) -> &Shared<EntityRegistry<Id, A>> {
        &self.0.0
    }

    /// Sends a message, and returns once a started incarnation has accepted it.
    ///
    /// It waits while the entity starts, has a full mailbox, is being passivated, or is held back by the cap on live
    /// entities. It fails after shutdown, when the start fails, or past [`EntityOptions::max_waiting`].
    ///
    /// # Cancel safety
    /// A cancelled send withdraws its message unless it has been accepted. A start that it caused goes on.
    #[inline]
    pub fn tell<'a>(&'a self, id: &'a Id, message: A::Msg) -> Tell<Address<'a, Id, A>> {
        Tell::new(Address { registry: self.registry(), id }, message.pack())
    }

    /// Sends a message without waiting. It fails if the entity is busy or draining, or if the cap on live entities is
    /// reached and none of them is idle. If the entity then fails to start, the message becomes a dead letter.
    pub fn try_tell(&self, id: &Id, message: A::Msg) -> Result<(), SendError<A::Msg>> {
        Address { registry: self.registry(), id }.offer(message.pack(), SendContext::default()).map(drop)
    }

    /// Sends the message that `question` builds around a reply port, as `tell` does, and waits for the answer.
    ///
    /// # Cancel safety
    /// A message that was accepted is still handled, and its answer is discarded.
    #[inline]
    pub fn ask<'a, T, M: Into<A::Msg>>(
        &'a self,
        id: &'a Id,
        question: impl FnOnce(Reply<T>) -> M,
    ) -> Ask<Address<'a, Id, A>, T> {
        Ask::new(|reply| self.tell(id, question(reply).into()))
    }

    /// Stops an active entity once it has handled what it accepted. Later messages go to a fresh incarnation. Returns
    /// false, and does nothing, if the entity is not active.
    pub fn passivate(&self, id: &Id) -> bool {
        let table = &mut self.registry().state.lock().table;
        table.find(id).is_some_and(|key| table.passivate(key))
    }

    /// Passes each message that is accepted and never handled to `hook`, in place of any earlier hook.
    pub fn on_dead_letter(&self, hook: impl Fn(&Id, A::Msg, &StopReason) + MaybeSend + MaybeSync + 'static) {
        let replaced = self.registry().state.lock().dead_letters.replace(Shared::new(hook));
        drop(replaced);
    }

    /// How many entities are starting, running or stopping.
    pub fn live(&self) -> usize {
        self.registry().state.lock().table.live
    }

    /// Accepts nothing more, and waits until every entity has handled what it accepted and stopped. Sends
    /// that are still waiting get their messages back.
    ///
    /// # Cancel safety
    /// Once this has been polled, the shutdown goes on without it.
    pub async fn shutdown(&self) {
        let _ = self.registry().close().await;
    }
}

impl<Id: EntityId, A: Actor> Clone for Entities<Id, A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Id: EntityId, A: Actor> fmt::Debug for Entities<Id, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entities").field("live", &self.live()).finish_non_exhaustive()
    }
}
