//! Looks actors up by name. The type is checked once, at the look-up, which gives an ordinary reference.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::any::Any;
use core::fmt;

use crate::limit::Pruning;
use crate::mailbox::Control;
use crate::platform::{MaybeSend, Mutex, Shared};
use crate::{Actor, ActorId, ActorRef, LimitReached};

/// A map from names to running actors. A registry is cheap to clone, and holds at most 65,536 names.
///
/// The registry keeps each named actor alive. A name lasts across the actor's restarts, and is free again once the
/// actor stops accepting messages.
///
/// ```
/// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
/// # #[derive(Msg)] #[msg(crate = bombay)] enum CounterMsg { Add(u64), Get(Reply<u64>) }
/// # struct Counter(u64);
/// # impl Actor for Counter { type Msg = CounterMsg; type Error = BoxError;
/// #     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
/// #         Ok(match msg { CounterMsg::Add(n) => self.0 += n, CounterMsg::Get(to) => to.send(self.0) }) } }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let registry = Registry::new();
/// registry.register("visits", &bombay::spawn(Counter(7)))?;
///
/// let visits = registry.get::<Counter>("visits").expect("it is registered");
/// assert_eq!(visits.ask(CounterMsg::Get).await?, 7);
/// assert_eq!(registry.register("visits", &visits), Err(RegisterError::Taken(visits.id())));
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct Registry(Shared<Mutex<Names>>);

#[derive(Default)]
struct Names {
    actors: BTreeMap<String, Box<dyn Named>>,
    pruning: Pruning,
}

/// An `ActorRef` of any type.
trait Named: Any + MaybeSend {
    fn actor(&self) -> &dyn Control;
}

impl<A: Actor> Named for ActorRef<A> {
    fn actor(&self) -> &dyn Control {
        &*self.0
    }
}

/// Why a name was not registered.
///
/// See [`Registry`] for an example.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RegisterError {
    /// A running actor has the name.
    #[error("the name belongs to {0}; stop that actor or remove the name first")]
    Taken(ActorId),
    /// The registry is full.
    #[error(transparent)]
    Full(#[from] LimitReached),
}

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        Self::default()
    }

    /// Registers `actor` under `name`. Fails if a running actor has that name already, or if the registry is full.
    pub fn register<A: Actor>(&self, name: impl Into<String>, actor: &ActorRef<A>) -> Result<(), RegisterError> {
        // `stale` is declared before the lock is taken, so that its references are dropped after the lock is released.
        let (name, mut stale) = (name.into(), Vec::new());
        let Names { actors, pruning } = &mut *self.0.lock();
        if let Some(holder) = actors.get(&name).filter(|holder| !holder.actor().is_refusing_sends()) {
            return Err(RegisterError::Taken(holder.actor().id()));
        }
        pruning.make_room("names in one registry", actors.len(), || {
            stale.extend(actors.extract_if(.., |_, named| named.actor().is_refusing_sends()).map(|(_, named)| named));
            actors.len()
        })?;
        stale.extend(actors.insert(name, Box::new(actor.clone())));
        Ok(())
    }

    /// The running actor with this name, if there is one and it is an `A`.
    pub fn get<A: Actor>(&self, name: &str) -> Option<ActorRef<A>> {
        let names = self.0.lock();
        let named: &dyn Any = &**names.actors.get(name).filter(|named| !named.actor().is_refusing_sends())?;
        named.downcast_ref().cloned()
    }

    /// Frees a name, and returns whether a running actor had it.
    pub fn remove(&self, name: &str) -> bool {
        let removed = self.0.lock().actors.remove(name);
        removed.is_some_and(|named| !named.actor().is_refusing_sends())
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").finish_non_exhaustive()
    }
}
