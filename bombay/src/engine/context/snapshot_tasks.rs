//! Bounds the background tasks that take snapshots, and lets a caller wait for them.

use std::collections::HashSet;

use bombay_runtime::platform::Mutex;
use tokio::sync::watch;

/// The most snapshots that are taken at once. A snapshot that finds no room is tried again after its stream's next
/// event.
const MAX_RUNNING: usize = 16;

pub(crate) struct SnapshotTasks {
    /// How many events lie between two snapshots of a stream.
    pub(crate) every: u64,
    streams: Mutex<HashSet<Vec<u8>>>,
    /// Each snapshot task holds a receiver, so the channel is closed while no task runs.
    running: watch::Sender<()>,
}

/// The right to take one stream's snapshot. Hand it back to [`SnapshotTasks::end`].
pub(crate) struct Permit {
    pub(crate) stream: Vec<u8>,
    _running: watch::Receiver<()>,
}

impl SnapshotTasks {
    pub(crate) fn new(every: u64) -> Self {
        Self { every, streams: Mutex::new(HashSet::new()), running: watch::Sender::new(()) }
    }

    /// A permit to take a snapshot of `stream`, or `None` if too many snapshots are being taken, or one of this stream
    /// is.
    pub(crate) fn try_begin(&self, stream: &[u8]) -> Option<Permit> {
        let mut streams = self.streams.lock();
        let may_begin = streams.len() < MAX_RUNNING && streams.insert(stream.to_vec());
        may_begin.then(|| Permit { stream: stream.to_vec(), _running: self.running.subscribe() })
    }

    pub(crate) fn end(&self, permit: Permit) {
        self.streams.lock().remove(&permit.stream);
    }

    /// Waits until no snapshot is being taken.
    pub(crate) async fn idle(&self) {
        self.running.closed().await;
    }
}
