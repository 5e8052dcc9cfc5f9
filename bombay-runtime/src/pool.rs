//! A pool of identical workers. It has no queue or task: the sender picks a worker and sends to it.

use alloc::vec::Vec;
use core::fmt;

use crate::limit::LIMIT;
use crate::platform::{Counter, Shared};
use crate::{Actor, ActorRef, MaybeSend, Supervisor};

/// Supervised workers of one type that share a load. It is cheap to clone.
///
/// ```
/// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
/// # #[derive(Msg)] #[msg(crate = bombay)] enum CounterMsg { Add(u64), Get(Reply<u64>) }
/// # struct Counter(u64);
/// # impl Actor for Counter { type Msg = CounterMsg; type Error = BoxError;
/// #     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
/// #         Ok(match msg { CounterMsg::Add(n) => self.0 += n, CounterMsg::Get(to) => to.send(self.0) }) } }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let supervisor = Supervisor::new(Supervision::one_for_one());
/// let pool = Pool::new(&supervisor, 4, || async { Ok(Counter(0)) });
/// pool.pick().tell(CounterMsg::Add(1)).await?;
/// assert_eq!(pool.workers().len(), 4);
/// # Ok(()) }
/// ```
pub struct Pool<A: Actor>(Shared<Workers<A>>);

struct Workers<A: Actor> {
    all: Vec<ActorRef<A>>,
    turn: Counter,
}

impl<A: Actor> Pool<A> {
    /// Spawns `size` workers as children of `supervisor`, each built by `start`. `size` is clamped to between 1 and
    /// 65,536.
    pub fn new<F>(supervisor: &Supervisor, size: usize, start: impl FnMut() -> F + Clone + MaybeSend + 'static) -> Self
    where
        F: Future<Output = Result<A, A::Error>> + MaybeSend + 'static,
    {
        let all = (0..size.clamp(1, LIMIT)).map(|_| supervisor.spawn(start.clone())).collect();
        Self(Shared::new(Workers { all, turn: Counter::new(0) }))
    }

    /// Returns the running worker with the fewest pending messages, and rotates among workers that tie. Messages that
    /// go to different workers may be handled in any order.
    pub fn pick(&self) -> &ActorRef<A> {
        let Workers { all, turn } = &*self.0;
        let (behind, ahead) = all.split_at(turn.increment() % all.len());
        let mut best = (usize::MAX, &ahead[0]);
        for worker in ahead.iter().chain(behind) {
            match worker.0.load() {
                Some(0) => return worker,
                Some(load) if load < best.0 => best = (load, worker),
                _ => {}
            }
        }
        best.1
    }

    /// Returns all the workers, so that you can send to each of them or choose one by a key.
    pub fn workers(&self) -> &[ActorRef<A>] {
        &self.0.all
    }
}

impl<A: Actor> Clone for Pool<A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<A: Actor> fmt::Debug for Pool<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.0.all).finish()
    }
}
