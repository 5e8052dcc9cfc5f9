//! Tells subscriptions when their tenant has left its database. All of one tenant's share the work of finding that out.

use std::collections::HashMap;
use std::sync::Arc;

use bombay_runtime::platform::Mutex;
use tokio::sync::watch;

use crate::Error;
use crate::domain::tenant::Tenant;
use crate::engine::api::location::{Location, Locator};
use crate::engine::tenant::databases::IfNew;
use crate::service::budget::cpu::without_turns;

pub(in crate::service) struct Locations {
    pub(in crate::service) locator: Locator,
    /// Each has at least one subscription, so the limit on subscriptions also limits this map.
    followed: Mutex<HashMap<Location, watch::Sender<bool>>>,
}

/// Where a tenant was found.
pub(in crate::service) struct Followed {
    pub(in crate::service) location: Location,
    /// It is `None` for the default tenant, which never moves.
    has_left: Option<watch::Receiver<bool>>,
}

impl Locations {
    pub(in crate::service) fn new(locator: Locator) -> Arc<Self> {
        Arc::new(Self { locator, followed: Mutex::default() })
    }

    pub(in crate::service) async fn follow(
        self: &Arc<Self>,
        tenant: &Tenant,
        if_new: IfNew,
    ) -> Result<Followed, Error> {
        let (locator, wanted) = (self.locator.clone(), tenant.clone());
        let location = without_turns(async move { locator.locate(&wanted, if_new).await }).await?;
        let has_left = (!tenant.is_default()).then(|| {
            let mut followed = self.followed.lock();
            let has_left = followed.entry(location.clone()).or_insert_with(|| {
                let has_left = watch::Sender::new(false);
                tokio::spawn(self.clone().run(location.clone(), has_left.clone()));
                has_left
            });
            has_left.subscribe()
        });
        Ok(Followed { location, has_left })
    }

    async fn run(self: Arc<Self>, location: Location, has_left: watch::Sender<bool>) {
        tokio::select! {
            () = remove_when_unused(&self.followed, &location, &has_left) => {}
            () = location.until_left() => {
                self.followed.lock().remove(&location);
                has_left.send_replace(true);
            }
        }
    }
}

/// Waits until `channel` has no receivers, and takes it out of the `map` through which it gets new ones.
pub(super) async fn remove_when_unused<K: Eq + std::hash::Hash, T>(
    map: &Mutex<HashMap<K, watch::Sender<T>>>,
    key: &K,
    channel: &watch::Sender<T>,
) {
    loop {
        channel.closed().await;
        // Check again under the lock, since a new receiver may have joined meanwhile.
        let mut map = map.lock();
        if channel.is_closed() {
            return drop(map.remove(key));
        }
    }
}

impl Followed {
    pub(in crate::service) fn has_left(&self) -> bool {
        self.has_left.as_ref().is_some_and(|has_left| *has_left.borrow())
    }

    /// It never returns for `None`.
    pub(in crate::service) async fn until_left(followed: Option<&Self>) {
        match followed.and_then(|followed| followed.has_left.clone()) {
            Some(mut has_left) => drop(has_left.wait_for(|has_left| *has_left).await),
            None => std::future::pending().await,
        }
    }
}
