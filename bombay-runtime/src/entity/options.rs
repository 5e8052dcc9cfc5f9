//! The limits of one set of entities.

use core::time::Duration;

use crate::limit::LIMIT;
use crate::mailbox::DEFAULT_CAPACITY;

/// The settings of [`Entities`](crate::Entities): how long an idle entity stays in memory, and the limits on live
/// entities and queued messages.
///
/// ```
/// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}, std::time::Duration};
/// # #[derive(Msg)] #[msg(crate = bombay)] enum CounterMsg { Add(u64), Get(Reply<u64>) }
/// # struct Counter(u64);
/// # impl Actor for Counter { type Msg = CounterMsg; type Error = BoxError;
/// #     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
/// #         Ok(match msg { CounterMsg::Add(n) => self.0 += n, CounterMsg::Get(to) => to.send(self.0) }) } }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let options = EntityOptions::default().idle_after(Duration::from_secs(30)).max_live(10_000);
/// let counters = Entities::new(options, |_page: String| async { Ok(Counter(0)) });
/// counters.tell(&"/home".into(), CounterMsg::Add(1)).await?;
/// assert_eq!(counters.live(), 1);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct EntityOptions {
    pub(super) idle_after: Duration,
    pub(super) max_live: usize,
    pub(super) mailbox: usize,
    pub(super) max_waiting: usize,
}

impl Default for EntityOptions {
    fn default() -> Self {
        Self { idle_after: Duration::from_secs(120), max_live: 100_000, mailbox: DEFAULT_CAPACITY, max_waiting: LIMIT }
    }
}

impl EntityOptions {
    /// Sets how long an entity stays in memory after it has handled its last message: two minutes by default. With
    /// `Duration::MAX`, an idle entity stays until it is evicted because [`max_live`](Self::max_live) is reached.
    pub fn idle_after(mut self, idle: Duration) -> Self {
        self.idle_after = idle;
        self
    }

    /// Sets how many entities may be live at once: 100,000 by default, and at least 1. At the limit, starting another
    /// entity evicts the least recently used idle entity, or waits until some entity is idle.
    pub fn max_live(mut self, entities: usize) -> Self {
        self.max_live = entities.max(1);
        self
    }

    /// Sets how many messages may be queued for each entity: 64 by default, and at least 1.
    pub fn mailbox(mut self, capacity: usize) -> Self {
        self.mailbox = capacity;
        self
    }

    /// Sets how many sends may wait for one entity, and also how many entities may wait to start because
    /// [`max_live`](Self::max_live) is reached: 65,536 by default. A send that would exceed either limit is refused as
    /// busy.
    pub fn max_waiting(mut self, waiters: usize) -> Self {
        self.max_waiting = waiters;
        self
    }
}
