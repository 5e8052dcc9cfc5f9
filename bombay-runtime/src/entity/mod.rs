//! Entities: actors that are addressed by id, started on demand and passivated when idle.
//!
//! At most one incarnation (running instance) of an id exists at a time, and callers never hold a reference to it.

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
///
/// See [`Entities`] for an example, whose ids are `u64`s.
pub trait EntityId: Clone + Eq + Hash + MaybeSend + MaybeSync + 'static {}
impl<T: Clone + Eq + Hash + MaybeSend + MaybeSync + 'static> EntityId for T {}

/// A set of entities: actors of one type that are addressed by id, started on demand and stopped when idle. The set is
/// cheap to clone. When the last clone is dropped, each entity handles the messages that it has accepted and stops.
///
/// The first message to an id starts its actor. If that actor fails or stops itself, the messages still queued go to a
/// new actor for the same id.
///
/// ```
/// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
/// # #[derive(Msg)] #[msg(crate = bombay)] enum CartMsg { Add(&'static str), Count(Reply<usize>) }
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
    /// Creates a set of entities that is local to this process. `start` builds an entity's actor from its id.
    ///
    /// The entities run on the tokio runtime in which `new` is called. If `new` is called outside a runtime, each
    /// entity runs on the runtime of the sender that starts it, and a sender outside any runtime panics, as
    /// `tokio::spawn` does.
    pub fn new<F>(options: EntityOptions, start: impl Fn(Id) -> F + MaybeSend + MaybeSync + 'static) -> Self
    where
        F: Future<Output = Result<A, A::Error>> + MaybeSend + 'static,
    {
        Self::with_directory(options, directory::Local, start)
    }

    /// Like [`new`](Self::new), but an entity starts only once `directory` has granted this node a claim on its id.
    ///
    /// See [`Directory`] for an example.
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

    /// Sends a message to the entity `id`, and returns once the entity is running and has accepted the message.
    ///
    /// The send waits while the entity starts, has a full mailbox, is being passivated, or is held back by the cap on
    /// live entities. The send fails after shutdown, if the entity fails to start, or if [`EntityOptions::max_waiting`]
    /// is exceeded.
    ///
    /// See [`Entities`] for an example.
    ///
    /// # Cancel safety
    /// A cancelled send withdraws its message unless it has been accepted. If the send began to start the entity, the
    /// entity still starts.
    #[inline]
    pub fn tell<'a>(&'a self, id: &'a Id, message: A::Msg) -> Tell<Address<'a, Id, A>> {
        Tell::new(Address { registry: self.registry(), id }, message.pack())
    }

    /// Sends a message without waiting. The send fails if the entity is busy or draining, or if the cap on live
    /// entities is reached and none of them is idle. If the send succeeds and the entity then fails to start, the
    /// message becomes a dead letter.
    pub fn try_tell(&self, id: &Id, message: A::Msg) -> Result<(), SendError<A::Msg>> {
        let slot = message.pack();
        Address { registry: self.registry(), id }.offer(|| slot, SendContext::default()).map(drop)
    }

    /// Sends the message that `question` builds around a reply port, as `tell` does, and waits for the answer.
    ///
    /// See [`Entities`] for an example.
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

    /// Stops an active entity once it has handled the messages that it has accepted. A later message starts the entity
    /// again. Returns false, and does nothing, if the entity is not active.
    pub fn passivate(&self, id: &Id) -> bool {
        let table = &mut self.registry().lock().table;
        table.find(id).is_some_and(|key| table.passivate(key))
    }

    /// Sets the dead-letter hook, replacing any earlier one. `hook` is called with each message that an entity accepted
    /// and will never handle.
    pub fn on_dead_letter(&self, hook: impl Fn(&Id, A::Msg, &StopReason) + MaybeSend + MaybeSync + 'static) {
        let replaced = self.registry().lock().dead_letters.replace(Shared::new(hook));
        drop(replaced);
    }

    /// Raises the cap on live entities to `entities`, for a caller that keeps so many busy at once. It is not stable.
    #[doc(hidden)]
    pub fn __raise_max_live(&self, entities: usize) {
        self.registry().raise_max_live(entities);
    }

    /// How many entities are starting, running or stopping.
    pub fn live(&self) -> usize {
        self.registry().lock().table.live
    }

    /// Refuses new messages, and waits until every entity has handled the messages that it accepted and has stopped.
    /// Sends that are still waiting get their messages back.
    ///
    /// # Cancel safety
    /// Once the future has been polled, the shutdown continues even if the future is dropped.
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
