//! The limits of one set of entities.

use core::time::Duration;

use crate::limit::LIMIT;
use crate::mailbox::DEFAULT_CAPACITY;

/// How long idle entities stay in memory, and how many entities and messages there may be.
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
    /// How long an entity stays after it has handled the last message sent to its id: two minutes by
    /// default. With `Duration::MAX` it stays until its place is needed.
    pub fn idle_after(mut self, idle: Duration) -> Self {
        self.idle_after = idle;
        self
    }

    /// How many entities may be live: 100,000 by default, and at least 1. One more takes the place of the
    /// least recently used idle one, or waits until one is idle.
    pub fn max_live(mut self, entities: usize) -> Self {
        self.max_live = entities.max(1);
        self
    }

    /// How many messages may be queued for each entity: 64 by default, and at least 1.
    pub fn mailbox(mut self, capacity: usize) -> Self {
        self.mailbox = capacity;
        self
    }

    /// How many sends may wait for one entity, and how many entities may wait for a place: 65,536 by
    /// default. Past either, a send is refused as busy.
    pub fn max_waiting(mut self, waiters: usize) -> Self {
        self.max_waiting = waiters;
        self
    }
}
