//! Wakes the subscriptions that follow one aggregate instance, when that has a new event.
//!
//! A reader that calls [`StreamFeed::watch`] first, and reads the instance afterwards, misses no event.

use std::collections::HashMap;
use std::sync::Arc;

use bombay_runtime::platform::Mutex;
use tokio::sync::watch;

use crate::bus::stream::StreamId;
use crate::engine::api::gates::LogFollower;
use crate::engine::until_stopped;

/// The streams that are watched. Each has a subscription, so the limit on subscriptions also limits this map.
#[derive(Default)]
pub(in crate::service) struct StreamFeed(Mutex<HashMap<StreamId, watch::Sender<()>>>);

pub(in crate::service) struct StreamWatcher {
    feed: Arc<StreamFeed>,
    stream: StreamId,
    changes: watch::Receiver<()>,
}

impl StreamFeed {
    /// Follows the log of one database.
    pub(in crate::service) fn start(
        self: &Arc<Self>,
        log: impl Future<Output = LogFollower> + Send + 'static,
        mut draining: watch::Receiver<bool>,
    ) {
        let feed = self.clone();
        let following = async move {
            let mut log = log.await;
            loop {
                let streams = log.next(|| !feed.0.lock().is_empty()).await;
                let watched = feed.0.lock();
                let changed: Vec<_> = match streams {
                    Some(streams) => streams.iter().filter_map(|stream| watched.get(&stream[..])).cloned().collect(),
                    None => watched.values().cloned().collect(),
                };
                drop(watched);
                changed.iter().for_each(|watchers| watchers.send_replace(()));
            }
        };
        tokio::spawn(async move { until_stopped::<()>(&mut draining, following).await });
    }

    pub(in crate::service) fn watch(self: &Arc<Self>, stream: StreamId) -> StreamWatcher {
        let changes = self.0.lock().entry(stream.clone()).or_default().subscribe();
        StreamWatcher { feed: self.clone(), stream, changes }
    }
}

impl StreamWatcher {
    /// Waits until the stream may have changed since this last returned.
    pub(in crate::service) async fn changed(&mut self) {
        // The feed keeps the sender for as long as there is a watcher.
        let _ = self.changes.changed().await;
    }
}

impl Drop for StreamWatcher {
    fn drop(&mut self) {
        let mut watched = self.feed.0.lock();
        // The receiver is let go under the lock, so that of two watchers which end together the later sees none left.
        self.changes = watch::channel(()).1;
        if watched.get(&self.stream).is_some_and(watch::Sender::is_closed) {
            watched.remove(&self.stream);
        }
    }
}
