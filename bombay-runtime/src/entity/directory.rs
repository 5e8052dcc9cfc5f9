//! The trait through which nodes agree on which of them runs an entity.

use core::future::ready;

use super::Generation;
use crate::{BoxError, MaybeSend, MaybeSync};

/// Decides whether this node may run an entity.
///
/// [`Entities`](crate::Entities) never runs two actors for the same id at once, and for one id its calls to `claim` and
/// `release` strictly alternate. A directory that several nodes share can extend that guarantee to all those nodes. To
/// make a node give up its claim on an id, call [`Entities::passivate`](crate::Entities::passivate) on that node.
///
/// ```
/// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
/// # #[derive(Msg)] #[msg(crate = bombay)] enum CounterMsg { Add(u64), Get(Reply<u64>) }
/// # struct Counter(u64);
/// # impl Actor for Counter { type Msg = CounterMsg; type Error = BoxError;
/// #     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
/// #         Ok(match msg { CounterMsg::Add(n) => self.0 += n, CounterMsg::Get(to) => to.send(self.0) }) } }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// struct EvenIds;
///
/// impl Directory<u64> for EvenIds {
///     async fn claim(&self, id: &u64, _: Generation) -> Result<(), BoxError> {
///         if id % 2 == 0 { Ok(()) } else { Err("another node runs this entity".into()) }
///     }
///     async fn release(&self, _: &u64, _: Generation) {}
/// }
///
/// let counters = Entities::with_directory(EntityOptions::default(), EvenIds, |_| async { Ok(Counter(0)) });
/// assert!(counters.tell(&7, CounterMsg::Add(1)).await.is_err());
/// # Ok(()) }
/// ```
pub trait Directory<Id>: MaybeSend + MaybeSync + 'static {
    /// Claims `id` for this node before the entity starts. If this returns an error, the entity fails to start.
    fn claim(&self, id: &Id, generation: Generation) -> impl Future<Output = Result<(), BoxError>> + MaybeSend;

    /// Releases the claim on `id`. This is called once for each successful `claim`, after the entity's actor has been
    /// dropped or has failed to start.
    fn release(&self, id: &Id, generation: Generation) -> impl Future<Output = ()> + MaybeSend;
}

/// The directory for a single node, which grants every claim.
pub(super) struct Local;

impl<Id> Directory<Id> for Local {
    fn claim(&self, _: &Id, _: Generation) -> impl Future<Output = Result<(), BoxError>> + MaybeSend {
        ready(Ok(()))
    }

    fn release(&self, _: &Id, _: Generation) -> impl Future<Output = ()> + MaybeSend {
        ready(())
    }
}
