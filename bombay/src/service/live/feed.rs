//! Follows one projection's changes and its standing in each database, and passes them on to the watchers.
//!
//! While the node that runs the projection cannot be reached, all keys are marked as changed every few seconds, so
//! readers follow the store instead.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::OnceLock;
use std::time::Duration;

use bombay_runtime::platform::Mutex;
use futures_util::future::{join, join_all};
use tokio::sync::{OnceCell, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::tenant_rows::TenantRows;
use super::watchers::Watchers;
use crate::domain::tenant::Tenant;
use crate::engine::api::location::Location;
use crate::engine::api::rows::{Part, RowSource};
use crate::engine::consumer::changes::{ChangeCursor, Changes, Standing};
use crate::engine::until_stopped;
use crate::{Error, ViewState};

const RETRY_DELAY: Duration = Duration::from_millis(250);
/// After this long without news, the feed checks that the node which runs the projection can still be reached.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long that node may take to answer the check. It is also the shortest time between two rereads while it does not.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// One projection's feeds. That of a database is started when it is first needed.
pub(in crate::service) struct Feeds {
    source: RowSource,
    draining: watch::Receiver<bool>,
    by_database: Vec<OnceLock<Arc<Feed>>>,
}

impl Feeds {
    pub(in crate::service) fn start(source: RowSource, draining: watch::Receiver<bool>) -> Arc<Self> {
        let by_database = vec![OnceLock::new(); source.count_databases()];
        by_database[0].get_or_init(|| Feed::start(source.clone(), draining.clone()));
        Arc::new(Self { source, draining, by_database })
    }

    pub(in crate::service) fn of(&self, database: usize) -> Result<&Arc<Feed>, Error> {
        if let Some(feed) = self.by_database[database].get() {
            return Ok(feed);
        }
        let source = self.source.in_database(database)?;
        Ok(self.by_database[database].get_or_init(|| Feed::start(source, self.draining.clone())))
    }

    pub(in crate::service) fn at(&self, location: Location) -> Result<TenantRows, Error> {
        let feed = self.of(location.database())?.clone();
        Ok(TenantRows::new(location, feed))
    }
}

pub(in crate::service) struct Feed {
    pub(in crate::service) source: RowSource,
    pub(super) watchers: Watchers,
    /// How the projection last stood in each of its parts.
    standings: watch::Sender<BTreeMap<Part, Standing>>,
    /// Until then a reader waits for the standings to be known.
    patient_until: Instant,
    /// Set once the projection has caught up with the end of the log for the first time.
    has_caught_up: OnceCell<()>,
    /// Holds an error for each part of the projection that is retired: the node that holds its lease runs another version of the
    /// projection, and may delete this version's rows.
    retired: Mutex<BTreeMap<Part, Error>>,
}

impl Feed {
    fn start(source: RowSource, mut draining: watch::Receiver<bool>) -> Arc<Self> {
        let feed = Arc::new(Self {
            source,
            watchers: Watchers::default(),
            standings: watch::Sender::default(),
            patient_until: Instant::now() + CHECK_TIMEOUT,
            has_caught_up: OnceCell::new(),
            retired: Mutex::default(),
        });
        let following = feed.clone();
        tokio::spawn(async move {
            until_stopped(&mut draining, join(following.follow(), following.follow_erasures())).await
        });
        feed
    }

    /// How the projection stands for `tenant`. Just after the start this waits a moment for that to be known.
    pub(super) async fn standing(&self, tenant: &Tenant) -> Standing {
        if let Some(standing) = self.source.standing_here(tenant) {
            return standing;
        }
        let mut standings = self.standings.subscribe();
        if Instant::now() < self.patient_until {
            drop(timeout_at(self.patient_until, standings.wait_for(|all| merged(all, tenant).state.is_some())).await);
        }
        merged(&standings.borrow(), tenant)
    }

    /// Waits until the projection has caught up with the log, and fails if another version has replaced it. The rows of
    /// a projection that is behind or replaced may be missing or out of date, so access must not be decided from them.
    pub(in crate::service) async fn until_current(&self) -> Result<(), Error> {
        self.retired.lock().values().next().cloned().map_or(Ok(()), Err)?;
        self.has_caught_up.get_or_try_init(|| self.source.catch_up(&Tenant::DEFAULT)).await.copied()
    }

    /// Follows each node that runs a part of the projection. Each follower begins by having all rows read again.
    async fn follow(&self) {
        loop {
            let parts = self.source.parts();
            self.retired.lock().retain(|part, _| parts.contains(part));
            self.standings.send_replace(parts.iter().map(|part| (*part, Standing::UNKNOWN)).collect());
            tokio::select! {
                biased;
                () = self.source.until_parts_differ(&parts) => {}
                _ = join_all(parts.iter().map(|part| self.follow_part(*part))) => return,
            }
        }
    }

    /// An erasure changes what a row shows, and not the row itself.
    async fn follow_erasures(&self) {
        let Some(mut erasures) = self.source.erasures() else { return };
        while erasures.changed().await.is_ok() {
            self.reread();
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
                    self.announce(part, &changes);
                }
                Err(Error::ReadOnly) => {
                    self.set_standing(part, self.source.stored_standing().await.unwrap_or(Standing::UNKNOWN));
                    sleep(CHECK_TIMEOUT).await;
                }
                // If another node is shutting down, the node that takes over will answer the retry. If this node is
                // shutting down, this task is about to be stopped anyway.
                Err(Error::ShutDown) => sleep(RETRY_DELAY).await,
                Err(error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!(consumer = self.source.consumer, %error, "live views cannot follow their projection");
                    }
                    if matches!(error, Error::Wiring(_)) {
                        self.retired.lock().insert(part, error);
                        self.set_standing(part, Standing::in_state(ViewState::Stalled, Vec::new()));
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

    fn announce(&self, part: Part, changes: &Changes) {
        self.set_standing(part, changes.standing.clone());
        self.watchers.announce(changes);
        // The node that runs the projection may be of a release without some index, and then names no entries in that.
        let lacks_index = !self.source.catalog.ids.iter().all(|id| changes.standing.has_built(*id));
        if changes.rows.is_none() {
            self.reread();
        } else if lacks_index {
            self.watchers
                .mark_all(|_, interest| interest.index.is_some_and(|index| !changes.standing.has_built(index)));
        }
    }

    fn set_standing(&self, part: Part, standing: Standing) {
        let mut before = None;
        let is_news = self.standings.send_if_modified(|all| {
            before = all.insert(part, standing.clone());
            before.as_ref() != Some(&standing)
        });
        if is_news {
            let is_news_for =
                |tenant: &Tenant| before.as_ref().is_none_or(|before| before.of(tenant) != standing.of(tenant));
            self.watchers.mark_all(|tenant, interest| interest.index.is_some() && is_news_for(tenant));
        }
    }

    /// Makes every watcher read its rows from the store again, since any row may have changed unannounced.
    fn reread(&self) {
        self.watchers.mark_all(|_, _| true);
    }
}

fn merged(parts: &BTreeMap<Part, Standing>, tenant: &Tenant) -> Standing {
    parts.values().map(|part| part.of(tenant)).reduce(|all, part| all.merge(&part)).unwrap_or(Standing::UNKNOWN)
}
