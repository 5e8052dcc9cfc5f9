//! The caller of an open subscription, who is authenticated again for as long as that lasts.

use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use super::caller::{AuthState, Caller, DURING, Rights};
use crate::engine::tenant::databases::IfNew;
use crate::engine::time::clock::Clock;
use crate::service::live::locations::Followed;
use crate::service::live::watchers::{Watch, Watcher};
use crate::service::problem::{Code, Problem};

/// The caller becomes stale, and must be authenticated again, when its row in the projection of any [`Rights`] changes,
/// when its credentials expire, when its tenant leaves its database, or when `reauthenticate_every` has passed.
pub(in crate::service) struct WatchedCaller {
    auth: Arc<AuthState>,
    pub(in crate::service) caller: Caller,
    /// Is told when one of the caller's rows of rights changes.
    rights: Watcher,
    watches: Vec<Watch>,
    /// Where those rows are watched.
    home: Option<Followed>,
    valid_until: Instant,
}

impl WatchedCaller {
    pub(in crate::service) fn new(auth: Arc<AuthState>, caller: Caller) -> Self {
        let (rights, watches, home) = Default::default();
        let mut watched = Self { rights, watches, home, auth, caller, valid_until: Instant::now() };
        // If there is anything to watch, the caller starts out stale, since that may change before the watch begins.
        if watched.auth.rights.is_empty() && watched.caller.principal.tenant.is_default() {
            watched.renew();
        }
        watched
    }

    fn renew(&mut self) {
        self.valid_until = Instant::now()
            + self.auth.reauthenticate_every.min(self.caller.principal.expires.since(Clock::Platform.now()));
    }

    pub(in crate::service) fn is_stale(&self) -> bool {
        Instant::now() >= self.valid_until
            || self.rights.is_dirty()
            || self.home.as_ref().is_some_and(Followed::has_left)
    }

    pub(in crate::service) async fn until_stale(&self) {
        let news = async {
            tokio::select! {
                () = self.rights.until_dirty() => {}
                () = Followed::until_left(self.home.as_ref()) => {}
            }
        };
        let _ = timeout_at(self.valid_until, news).await;
    }

    pub(in crate::service) async fn refresh(&mut self) -> Result<(), Problem> {
        if self.home.as_ref().is_none_or(Followed::has_left) && !self.auth.lacks_tenant(&self.caller.principal) {
            self.watch().await?;
        }
        self.rights.take();
        // Authentication runs in a task of its own, so that it finishes and releases its connection to the store even
        // if the client stops reading and this future is no longer polled.
        let (auth, credentials) = (self.auth.clone(), self.caller.credentials.clone());
        let authenticated = tokio::spawn(async move { auth.authenticate(credentials).await }).await;
        let caller = authenticated.map_err(|panic| Problem::internal(DURING, &panic))??;
        if caller.principal.tenant != self.caller.principal.tenant {
            return Err(Code::Unauthenticated.because("the credentials now stand for another tenant"));
        }
        self.caller = caller;
        self.renew();
        Ok(())
    }

    /// Begins to watch the caller's rights where its tenant now is.
    async fn watch(&mut self) -> Result<(), Problem> {
        let failed = |error| Problem::of(DURING, error);
        let home = self.auth.locations.follow(&self.caller.principal.tenant, IfNew::Create).await.map_err(failed)?;
        self.watches.clear();
        for Rights { feeds, key, .. } in &self.auth.rights {
            let rows = feeds.at(home.location.clone()).map_err(failed)?;
            self.watches.extend(key(&self.caller.subject).map(|(key, _)| rows.watch_row(&key, &self.rights)));
        }
        self.home = Some(home);
        Ok(())
    }
}
