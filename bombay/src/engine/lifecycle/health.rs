//! Whether this node's consumers, timer, store and leases work, and the figures that a monitor watches.

use std::collections::BTreeMap;
use std::time::Duration;

use bombay_runtime::platform;

use crate::domain::key_range::KeyRange;
use crate::engine::consumer::handle::ConsumerHandle;
use crate::engine::context::residence::TenantCell;
use crate::engine::node::LocalNode;
use crate::engine::node::control::ControlRequest;
use crate::engine::time::due::{DueEntry, DueTask};
use crate::engine::{MAX_ITEMS, until_stopped};
use crate::store::Access;
use crate::store::partition::Partitions;
use crate::store::port::{Commit, Pending, Table};
use crate::{Error, Position};

/// A store that takes longer than this to answer a probe counts as failing.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Health<'a>(pub(in crate::engine) &'a LocalNode);

/// The health of one consumer, in the partitions that this node holds.
pub(crate) struct ConsumerHealth {
    pub(crate) name: String,
    pub(crate) lag: u64,
    pub(crate) is_up: bool,
    /// Whether an operator holds it. It then counts as up.
    pub(crate) is_paused: bool,
    /// Whether it runs, but hangs, has an event that timed out or cannot follow its source. Commands still work, so the
    /// node stays ready.
    pub(crate) is_stalled: bool,
    pub(crate) stalled_for: Duration,
    /// For how many tenants it has left records behind, and for how many of those it has stopped.
    pub(crate) tenants_behind: usize,
    pub(crate) tenants_stopped: usize,
    needs_other_service: bool,
}

pub(crate) struct LeaseHealth {
    /// The time since the last heartbeat that the store answered.
    pub(crate) age: Duration,
    pub(crate) partitions: usize,
    /// How many other nodes the store lists.
    pub(crate) peers: usize,
    pub(crate) reachable_peers: usize,
}

impl Health<'_> {
    pub(crate) fn consumers(&self) -> Vec<ConsumerHealth> {
        let head = self.head().get();
        let consumers = self.0.consumers.iter().map(|consumer| {
            let has_ended = consumer.is_running && consumer.progress.has_changed().is_err();
            let progress = consumer.progress.borrow();
            ConsumerHealth {
                name: consumer.name.clone(),
                lag: if progress.owned == Partitions::NONE { 0 } else { head.saturating_sub(progress.cursor.get()) },
                is_up: !has_ended && (progress.trouble.is_none() || progress.is_held),
                is_paused: progress.is_held,
                is_stalled: consumer.hindrance().is_some(),
                stalled_for: consumer.watchdog.stalled_for(),
                tenants_behind: progress.tenants.values().filter(|tenant| tenant.cursor.is_some()).count(),
                tenants_stopped: progress.tenants.values().filter(|tenant| tenant.trouble.is_some()).count(),
                needs_other_service: consumer.needs_other_service,
            }
        });
        consumers.collect()
    }

    /// What keeps this node from getting its work done, by name and with the reason: its consumers, `timer`, `store`
    /// and `leases`. A reason is a fixed text, since anyone may ask; the cause in full is in the log.
    pub(crate) async fn failing(&self) -> BTreeMap<String, &'static str> {
        let timer = self.0.context.timer.is_stalled().then_some("deadlines cannot be fired");
        let others = [("timer", timer), ("store", self.store_fault().await), ("leases", self.lease_fault())];
        // An outbox is left out. Otherwise a service that is down would make the services that send to it unready too.
        let is_failing = |consumer: &ConsumerHealth| !consumer.is_up && !consumer.needs_other_service;
        let stopped = self
            .consumers()
            .into_iter()
            .filter(is_failing)
            .map(|consumer| (consumer.name, "it has stopped or stalled"));
        let others = others.into_iter().filter_map(|(name, reason)| Some((name.into(), reason?)));
        let mut failing: BTreeMap<_, _> = stopped.chain(others).collect();
        for consumer in &self.0.consumers {
            if !failing.contains_key("store") && self.awaits_first_copy(consumer).await {
                failing.insert(consumer.name.clone(), "it is a mirror, and has not yet converged with its source");
            }
        }
        failing
    }

    async fn awaits_first_copy(&self, consumer: &ConsumerHandle) -> bool {
        let Some(upstream) = &consumer.upstream else { return false };
        let is_fine = async {
            // A holder without the mirror, or with other terms, is of the release before. It would never be replaced if
            // this node were not ready.
            let asking = self.0.control(ControlRequest::Changes(consumer.name.clone(), None), consumer.partitions);
            matches!(upstream.mark(&*self.0.context.store).await, Ok(Some(_)))
                || matches!(asking.await, Err(Error::Wiring(_)))
        };
        platform::timeout(PROBE_TIMEOUT, is_fine).await != Some(true)
    }

    async fn store_fault(&self) -> Option<&'static str> {
        let context = &self.0.context;
        if self.fatal().is_some() {
            return Some("it takes no writes until the program is restarted or upgraded");
        }
        let succeeds = async |what: &str, probe: Pending<'_, Position>| {
            let probed = platform::timeout(PROBE_TIMEOUT, probe).await.unwrap_or(Err(Error::TimedOut));
            probed.inspect_err(|error| tracing::warn!(%error, "the store failed a trial {what}")).is_ok()
        };
        if !succeeds("read", context.store.refresh()).await {
            return Some("it cannot be read");
        }
        // Only a commit shows a store that is read-only, or that waits for its standby. An empty one stores no data.
        let commit = Box::pin(async { Ok(context.commit(Commit::default()).await?) });
        let takes_writes = context.access == Access::ReadOnly || succeeds("write", commit).await;
        (!takes_writes)
            .then_some("it can be read but takes no writes; it may be read-only, full, or waiting for a standby")
    }

    fn lease_fault(&self) -> Option<&'static str> {
        match &*self.0.context.placement.renewal.lock() {
            None => return None,
            Some(renewal) if renewal.age.elapsed() > renewal.lease => return Some("they could not be renewed in time"),
            Some(renewal) if !renewal.is_admitted => return Some("another node has taken this node's place"),
            Some(_) => {}
        }
        // A node that reaches only some partitions stays ready. Otherwise one cut link would make all nodes unready.
        let assignment = self.0.context.placement.assignment().clone();
        let mut holders = Partitions::ALL.iter().filter_map(|partition| assignment.lease(partition).holder);
        (!holders.any(|holder| self.0.reaches(holder))).then_some("no node that holds a partition can be reached")
    }

    /// This node's leases and peers, or `None` if it has no leases.
    pub(crate) fn leases(&self) -> Option<LeaseHealth> {
        let placement = &self.0.context.placement;
        let (age, mut peers) =
            placement.renewal.lock().as_ref().map(|renewal| (renewal.age.elapsed(), renewal.members.clone()))?;
        peers.retain(|member| *member != placement.node);
        let reachable_peers = peers.iter().filter(|peer| self.0.reaches(**peer)).count();
        Some(LeaseHealth {
            age,
            partitions: placement.assignment().owned.iter().count(),
            peers: peers.len(),
            reachable_peers,
        })
    }

    pub(crate) fn head(&self) -> Position {
        *self.0.context.store.head().borrow()
    }

    pub(crate) fn format(&self) -> u32 {
        self.0.context.store.format() as u32
    }

    /// Why the bus can never store anything again, if that is so.
    pub(crate) fn fatal(&self) -> Option<Error> {
        self.0.context.fatal.borrow().clone()
    }

    /// Waits until [`fatal`](Self::fatal) has a cause.
    pub(crate) async fn until_fatal(&self) {
        // The channel cannot close, since the context holds its sender.
        let _ = self.0.context.fatal.subscribe().wait_for(Option::is_some).await;
    }

    /// Counts the deadlines and ticks, of all nodes, that should have fired over a second ago, up to 10,000.
    pub(crate) async fn count_overdue(&self) -> Result<usize, Error> {
        let context = &self.0.context;
        let until = Some(DueEntry::first_key_at(context.clock.now() - Duration::from_secs(1)));
        let entries = context.store.entries(Table::Due, KeyRange { from: Vec::new(), until }, MAX_ITEMS).await?;
        let overdue = entries.iter().filter_map(|(key, _)| DueEntry::parse(key));
        Ok(overdue.filter(|due| !matches!(due.task, DueTask::ExpireIdempotencyRecord(_))).count())
    }

    /// Counts the stored dead letters, up to 10,000.
    pub(crate) async fn count_dead_letters(&self) -> Result<usize, Error> {
        Ok(self.0.context.store.entries(Table::DeadLetters, KeyRange::default(), MAX_ITEMS).await?.len())
    }

    /// Counts the tenants that a move or a deletion has suspended, up to 10,000.
    pub(crate) async fn count_suspended(&self) -> Result<usize, Error> {
        self.0.context.store.count(Table::Tenants, &TenantCell::Suspended.range(), MAX_ITEMS).await
    }

    /// A future that ends when the bus begins to shut down. It does not keep the bus open.
    pub(crate) fn stopping(&self) -> impl Future<Output = ()> + use<> {
        let mut stop = self.0.context.stop.subscribe();
        async move {
            until_stopped(&mut stop, std::future::pending::<()>()).await;
        }
    }
}
