//! Wakes those who wait for an accumulator's next chunk or its seal.
//!
//! This node's own commits wake them at once. What other nodes write is found by reading the watched heads again, after
//! a hint and at intervals. Chunks are not in the log, so its head says nothing of them.

use std::collections::BTreeMap;
use std::time::Duration;

use bombay_runtime::platform::{self, Mutex, Shared, Stopwatch};
use futures_util::future::join_all;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use crate::store::port::{Read, Table};

/// How often the watched heads are read if no hint comes.
const POLL: Duration = Duration::from_millis(250);
/// The shortest pause between two such reads.
const SPACING: Duration = Duration::from_millis(2);
/// How many heads are read side by side.
const PAGE: usize = 1_024;

/// An accumulator that is watched, and the number of its watches.
type Counted = (Shared<Watched>, usize);

pub(crate) struct ChunkNews {
    /// By the keys of their heads. An entry goes with its last watch.
    watched: Mutex<BTreeMap<Vec<u8>, Counted>>,
    /// Notified when this node has changed an accumulator, so that a cluster can tell the other nodes.
    pub(crate) written: Notify,
    /// Notified when another node says that it has.
    pub(crate) hinted: Notify,
}

struct Watched {
    /// The head as it was last read, if it has been since this node last wrote it.
    seen: Mutex<Option<Option<Vec<u8>>>>,
    changed: Notify,
}

impl Watched {
    fn saw(&self, head: Option<Vec<u8>>) {
        let differs = {
            let mut seen = self.seen.lock();
            seen.replace(head).is_some_and(|before| Some(before) != *seen)
        };
        if differs {
            self.changed.notify_waiters();
        }
    }
}

pub(crate) struct Watch<'a> {
    news: &'a ChunkNews,
    key: &'a [u8],
    watched: Shared<Watched>,
}

impl ChunkNews {
    pub(crate) fn new() -> Self {
        Self { watched: Mutex::new(BTreeMap::new()), written: Notify::new(), hinted: Notify::new() }
    }

    pub(crate) fn watch<'a>(&'a self, key: &'a [u8]) -> Watch<'a> {
        let new = || (Shared::new(Watched { seen: Mutex::new(None), changed: Notify::new() }), 0);
        let mut all = self.watched.lock();
        let (watched, watches) = all.entry(key.into()).or_insert_with(new);
        *watches += 1;
        Watch { news: self, key, watched: watched.clone() }
    }

    fn find(&self, key: &[u8]) -> Option<Shared<Watched>> {
        self.watched.lock().get(key).map(|(watched, _)| watched.clone())
    }

    /// Says that this node may have changed the entries with these `keys`.
    pub(super) fn announce(&self, keys: &[Vec<u8>]) {
        for watched in keys.iter().filter_map(|key| self.find(key)) {
            *watched.seen.lock() = None;
            watched.changed.notify_waiters();
        }
        self.written.notify_one();
    }

    /// Looks for the changes that other processes make, for ever.
    pub(crate) async fn follow(&self, store: &dyn Read) {
        loop {
            platform::timeout(POLL, self.hinted.notified()).await;
            let (keys, taken) = (Vec::from_iter(self.watched.lock().keys().cloned()), Stopwatch::start());
            for page in keys.chunks(PAGE) {
                let reads: Vec<_> = page.iter().map(|key| store.get(Table::Accumulators, key)).collect();
                // A failure is ignored here, since the consumers report a store that cannot be reached.
                for (key, head) in page.iter().zip(join_all(reads).await) {
                    self.find(key).zip(head.ok()).into_iter().for_each(|(watched, head)| watched.saw(head));
                }
            }
            // Many heads, or a store that is busy, are read less often.
            platform::sleep(taken.elapsed().clamp(SPACING, POLL)).await;
        }
    }
}

impl Watch<'_> {
    /// Completes when the head may have changed after this call.
    pub(crate) fn changed(&self) -> Notified<'_> {
        self.watched.changed.notified()
    }

    /// Says what the watcher has read, so that a different head wakes it.
    pub(crate) fn saw(&self, head: Option<Vec<u8>>) {
        self.watched.saw(head);
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut all = self.news.watched.lock();
        match all.get_mut(self.key) {
            Some((_, watches @ 2..)) => *watches -= 1,
            _ => drop(all.remove(self.key)),
        }
    }
}
