//! Follows one projection's changes, and marks the changed keys as dirty for each watcher of those keys.
//!
//! A reader that calls [`Feed::watch`] first, and reads the rows afterwards, misses no write. While the node that
//! runs the projection cannot be reached, all keys are marked every few seconds, so readers follow the store instead.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bombay_runtime::platform::Mutex;
use futures_util::future::join_all;
use tokio::sync::{OnceCell, watch};
use tokio::time::{Instant, sleep, timeout};

use super::keys::KeyRanges;
use crate::engine::api::rows::{Part, RowSource};
use crate::engine::consumer::changes::{ChangeCursor, Changes};
use crate::engine::until_stopped;
use crate::{Error, Position};

/// A watcher remembers at most this many changed keys. If more change, it sets [`Dirty::is_partial`], and whoever uses
/// the watcher reads all of its rows again.
const MAX_DIRTY_KEYS: usize = 4_096;
const RETRY_DELAY: Duration = Duration::from_millis(250);
/// After this long without news, the feed checks that the node which runs the projection can still be reached.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long that node may take to answer the check. It is also the shortest time between two rereads while it does not.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(in crate::service) struct Dirty {
    /// The changed keys, each with the position of the last event that changed it.
    pub(super) keys: BTreeMap<Vec<u8>, Position>,
    /// Whether other keys may have changed too.
    pub(super) is_partial: bool,
}

impl Dirty {
    fn is_clean(&self) -> bool {
        self.keys.is_empty() && !self.is_partial
    }
}

/// The key ranges that one reader follows, and the keys in them that have changed since it last looked.
pub(in crate::service) struct Watcher {
    ranges: KeyRanges,
    dirty: watch::Sender<Dirty>,
}

impl Watcher {
    pub(in crate::service) fn is_dirty(&self) -> bool {
        !self.dirty.borrow().is_clean()
    }

    pub(in crate::service) async fn until_dirty(&self) {
        drop(self.dirty.subscribe().wait_for(|dirty| !dirty.is_clean()).await);
    }

    pub(in crate::service) fn take(&self) -> Dirty {
        self.dirty.send_replace(Dirty::default())
    }

    fn mark_dirty(&self, changed: &Dirty) {
        let mut watched = self.ranges.select(&changed.keys).peekable();
        if watched.peek().is_none() && !changed.is_partial {
            return;
        }
        self.dirty.send_modify(|dirty| {
            dirty.is_partial |= changed.is_partial;
            for (key, cause) in watched {
                if dirty.keys.len() < MAX_DIRTY_KEYS || dirty.keys.contains_key(key) {
                    dirty.keys.insert(key.clone(), *cause);
                } else {
                    dirty.is_partial = true;
                }
            }
        });
    }
}

pub(in crate::service) struct Feed {
    pub(in crate::service) source: RowSource,
    /// Each watcher belongs to a subscription, so the limit on subscriptions also limits this list.
    watchers: Mutex<Vec<Weak<Watcher>>>,
    /// Set once the projection has caught up with the end of the log for the first time.
    has_caught_up: OnceCell<()>,
    /// Holds an error for each part of the projection that is retired: the node that holds its lease runs another version of the
    /// projection, and may delete this version's rows.
    retired: Mutex<BTreeMap<Part, Error>>,
}

impl Feed {
    pub(in crate::service) fn start(source: RowSource, mut draining: watch::Receiver<bool>) -> Arc<Self> {
        let feed = Arc::new(Self {
            source,
            watchers: Mutex::default(),
            has_caught_up: OnceCell::new(),
            retired: Mutex::default(),
        });
        let following = feed.clone();
        tokio::spawn(async move { until_stopped(&mut draining, following.follow()).await });
        feed
    }

    pub(in crate::service) fn watch(&self, ranges: KeyRanges) -> Arc<Watcher> {
        let (watcher, mut watchers) =
            (Arc::new(Watcher { ranges, dirty: watch::Sender::default() }), self.watchers.lock());
        if watchers.len() == watchers.capacity() {
            watchers.retain(|watcher| watcher.strong_count() > 0);
        }
        watchers.push(Arc::downgrade(&watcher));
        watcher
    }

    /// Waits until the projection has caught up with the log, and fails if another version has replaced it. The rows of
    /// a projection that is behind or replaced may be missing or out of date, so access must not be decided from them.
    pub(in crate::service) async fn until_current(&self) -> Result<(), Error> {
        self.retired.lock().values().next().cloned().map_or(Ok(()), Err)?;
        self.has_caught_up.get_or_try_init(|| self.source.catch_up()).await.copied()
    }

    pub(in crate::service) async fn current_row(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        self.until_current().await?;
        self.source.get(key).await
    }

    /// Follows each node that runs a part of the projection. Each follower begins by having all rows read again.
    async fn follow(&self) {
        loop {
            let parts = self.source.parts();
            self.retired.lock().retain(|part, _| parts.contains(part));
            tokio::select! {
                biased;
                () = self.source.until_parts_differ(&parts) => {}
                _ = join_all(parts.iter().map(|part| self.follow_part(*part))) => return,
            }
        }
    }

    async fn follow_part(&self, part: Part) {
        let (mut cursor, mut is_failing, mut next_reread) = (None, false, Instant::now());
        loop {
            let changes = tokio::select! {
                biased;
                changes = self.source.changes(part, cursor) => changes,
                changes = self.check_link(part, cursor) => changes,
            };
            match changes {
                Ok(changes) => {
                    self.retired.lock().remove(&part);
                    (cursor, is_failing) = (Some(changes.cursor), false);
                    let is_partial = changes.rows.is_none();
                    let keys = changes.rows.into_iter().flatten().map(|(key, cause)| (key.into_vec(), cause)).collect();
                    self.notify_watchers(&Dirty { keys, is_partial });
                }
                Err(Error::ReadOnly) => return,
                // If another node is shutting down, the node that takes over will answer the retry. If this node is
                // shutting down, this task is about to be stopped anyway.
                Err(Error::ShutDown) => sleep(RETRY_DELAY).await,
                Err(error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!(consumer = self.source.consumer, %error, "live views cannot follow their projection");
                    }
                    if matches!(error, Error::Wiring(_)) {
                        self.retired.lock().insert(part, error);
                    }
                    // A retired projection's rows no longer change, except by being deleted.
                    if self.retired.lock().is_empty() && Instant::now() >= next_reread {
                        next_reread = Instant::now() + CHECK_TIMEOUT;
                        self.reread();
                    }
                    sleep(RETRY_DELAY).await;
                }
            }
        }
    }

    /// Runs beside a request for the changes after `cursor`, whose silence may mean no changes or a broken link. It
    /// tells the two apart by asking without a cursor, which is answered at once. It fails if that gets no answer, and
    /// returns the answer if it shows changes that the request has not brought.
    async fn check_link(&self, part: Part, cursor: Option<ChangeCursor>) -> Result<Changes, Error> {
        sleep(CHECK_INTERVAL).await;
        loop {
            let latest =
                timeout(CHECK_TIMEOUT, self.source.changes(part, None)).await.map_err(|_| Error::TimedOut)??;
            // The request gets this long to bring the same news, since its answer also names the rows.
            sleep(CHECK_INTERVAL).await;
            if Some(latest.cursor) != cursor {
                return Ok(latest);
            }
        }
    }

    /// Makes every watcher read its rows from the store again, since any row may have changed unannounced.
    pub(in crate::service) fn reread(&self) {
        self.notify_watchers(&Dirty { keys: BTreeMap::new(), is_partial: true });
    }

    fn notify_watchers(&self, changed: &Dirty) {
        self.watchers
            .lock()
            .retain(|watcher| watcher.upgrade().inspect(|watcher| watcher.mark_dirty(changed)).is_some());
    }
}
