//! A queue of connections that give way when there is no room for a new one.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bombay_runtime::platform::Mutex;
use tokio::sync::Notify;

use crate::service::budget;

/// The principal that last used a connection, if any did.
type Owner = Option<budget::Owner>;

#[derive(Default)]
pub(in crate::service) struct IdleQueue(Mutex<Queues>);

#[derive(Default)]
struct Queues {
    last_number: u64,
    /// The signals that close each owner's connections, oldest first. No queue is empty.
    by_owner: HashMap<Owner, BTreeMap<u64, Arc<Notify>>>,
}

/// A connection's place in an [`IdleQueue`]. Dropping it takes the connection out.
pub(super) struct Place {
    queue: Arc<IdleQueue>,
    owner: Owner,
    number: u64,
}

impl Queues {
    fn remove(&mut self, owner: &Owner, number: u64) -> Option<Arc<Notify>> {
        let queue = self.by_owner.get_mut(owner)?;
        let signal = queue.remove(&number);
        if queue.is_empty() {
            self.by_owner.remove(owner);
        }
        signal
    }
}

impl IdleQueue {
    pub(super) fn enter(self: &Arc<Self>, owner: Owner, evicted: Arc<Notify>) -> Place {
        let mut queues = self.0.lock();
        queues.last_number += 1;
        let number = queues.last_number;
        queues.by_owner.entry(owner.clone()).or_default().insert(number, evicted);
        Place { queue: self.clone(), owner, number }
    }

    /// Evicts the oldest connection of the owner that has the most. The newest `spared` anonymous
    /// connections do not count, since their first request may be on its way.
    pub(in crate::service) fn evict(&self, spared: usize) {
        let mut queues = self.0.lock();
        let count = |(owner, queue): &(&Owner, &BTreeMap<_, _>)| {
            queue.len().saturating_sub(if owner.is_none() { spared } else { 0 })
        };
        let longest = queues.by_owner.iter().max_by_key(count).filter(|longest| count(longest) > 0);
        let oldest = longest.and_then(|(owner, queue)| Some((owner.clone(), *queue.keys().next()?)));
        let Some(signal) = oldest.and_then(|(owner, number)| queues.remove(&owner, number)) else { return };
        drop(queues);
        metrics::counter!("bombay_connections_evicted_total").increment(1);
        signal.notify_one();
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.queue.0.lock().remove(&self.owner, self.number);
    }
}
