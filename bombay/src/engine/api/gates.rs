//! What a service needs to tell its clients which commands are allowed: the gates' answers, and when those may change.

use std::any::TypeId;

use bombay_runtime::platform::Shared;
use tokio::sync::watch;

use super::request::Header;
use super::request::check_gates;
use crate::bus::answer::Failure;
use crate::domain::order::Incarnation;
use crate::domain::tenant::Tenant;
use crate::engine::node::LocalNode;
use crate::engine::tenant::tenancy::Tenancy;
use crate::{Error, Position};

/// A follower that is further behind than this does not read the records that it has missed.
const MAX_LAG: u64 = 4_096;

#[derive(Clone)]
pub(crate) struct Gates(pub(super) Tenancy);

impl Gates {
    /// Runs the gates of each of the `commands`, for the sender in `header`, on the latest state of the bare `stream`.
    pub(crate) async fn check(
        &self,
        stream: &[u8],
        commands: Vec<TypeId>,
        header: Header,
    ) -> Result<Vec<Result<(), Failure>>, Error> {
        Ok(check_gates(&self.0, stream, header.gate_query(commands)).await?.verdicts)
    }

    /// The same for a principal's tenant.
    pub(crate) fn of(&self, tenant: &Tenant) -> Self {
        Self(self.0.narrowed_to(tenant))
    }

    /// For each database, a future that gives the follower of its log once it is open.
    pub(crate) fn follow_logs(&self) -> impl Iterator<Item = impl Future<Output = LogFollower> + use<>> {
        (0..self.0.databases.count()).map(|database| {
            let databases = self.0.databases.clone();
            async move {
                let node = databases.until_open(database).await.clone();
                // The first look reports that anything may have changed, since a watch may have begun before this.
                LogFollower {
                    head: node.context.store.head(),
                    seen: (Incarnation::default(), Position::new(u64::MAX)),
                    node,
                }
            }
        })
    }
}

/// Tells which streams have grown.
pub(crate) struct LogFollower {
    node: Shared<LocalNode>,
    head: watch::Receiver<Position>,
    seen: (Incarnation, Position),
}

impl LogFollower {
    /// Waits until the log has changed, and returns the streams of its new records, or `None` if any may have changed.
    /// Nothing is read unless `is_wanted` says so once the change is known.
    pub(crate) async fn next(&mut self, is_wanted: impl FnOnce() -> bool) -> Option<Vec<Vec<u8>>> {
        let context = &self.node.context;
        let now = loop {
            let moved = context.placement.changed();
            let now = (context.incarnation(), *self.head.borrow_and_update());
            if now != self.seen {
                break now;
            }
            tokio::select! {
                () = moved => {}
                Ok(()) = self.head.changed() => {}
            }
        };
        let ((incarnation, after), (_, end)) = (std::mem::replace(&mut self.seen, now), now);
        let lag = end.get().checked_sub(after.get()).filter(|lag| *lag <= MAX_LAG && incarnation == now.0);
        lag.filter(|_| is_wanted())?;
        self.node.tail.streams_between(context, incarnation, after, end).await.ok()
    }
}
