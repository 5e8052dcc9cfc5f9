//! The limits of one set of entities.

use core::time::Duration;

use crate::limit::LIMIT;
use crate::mailbox::DEFAULT_CAPACITY;

/// The settings of [`Entities`](crate::Entities): how long an idle entity stays in memory, and the limits on live
/// entities and queued messages.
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
