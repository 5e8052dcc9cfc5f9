//! What a runner tells the rest of the node after each step: how far it has got, and how it stands for each tenant.

use std::collections::BTreeMap;

use super::Runner;
use crate::domain::tenant::Tenant;
use crate::engine::consumer::Consumer;
use crate::engine::consumer::changes::{States, ViewState};
use crate::engine::consumer::handle::{Progress, TenantProgress};
use crate::engine::consumer::hold::Hold;
use crate::store::partition::Partitions;
use crate::{Error, Position, Timestamp};

impl<C: Consumer> Runner<C> {
    pub(super) fn publish(&self) {
        self.watchdog.follow(|position, key| {
            self.parking.first_in(key) == Some(position) || self.window.get(position).is_some()
        });
        let unfinished = self.window.after(Position::ZERO).next().map(|slot| slot.delivery.record.position.previous());
        // Rows that are about to be deleted must not satisfy a reader who waits for a position.
        let cursor = if self.hold == Some(Hold::BeforeRebuild) { Position::ZERO } else { self.cursor };
        let paused = (self.hold == Some(Hold::Paused)).then_some("an operator has paused it");
        let stopped = paused.or(self.stopped.as_deref()).map(|reason| self.stopped_because(reason.into()));
        let now = Progress {
            incarnation: Some(self.incarnation),
            owned: self.owned,
            cursor: unfinished.map_or(cursor, |unfinished| unfinished.min(cursor)),
            next_retry: if self.window.is_retrying() { Timestamp::MIN } else { self.next_retry() },
            has_upkeep: self.has_upkeep(),
            parked: self.parking.parked(),
            trouble: stopped.or_else(|| self.sliding.stalled.values().next().cloned()),
            is_held: self.hold.is_some(),
            tenants: self.progress_of_tenants(),
        };
        self.consumer.announce(if self.handles == Partitions::NONE { States::default() } else { self.states(&now) });
        self.progress.send_if_modified(|known| (*known != now).then(|| *known = now).is_some());
    }

    fn stopped_because(&self, reason: String) -> Error {
        Error::Stopped { consumer: self.name.clone(), reason }
    }

    fn progress_of_tenants(&self) -> BTreeMap<Tenant, TenantProgress> {
        let mut all = BTreeMap::<_, TenantProgress>::new();
        for (tenant, parked) in self.parking.by_tenant().filter(|(tenant, _)| !tenant.is_default()) {
            all.entry(tenant.clone()).or_default().parked = parked;
        }
        for (tenant, behind) in &self.tenants.behind {
            all.entry(tenant.clone()).or_default().cursor = Some(behind.scanned);
        }
        for (tenant, stop) in &self.tenants.stopped {
            let trouble = self.stopped_because(format!("for {tenant}: {}", stop.reason));
            all.entry(tenant.clone()).or_default().trouble = Some(trouble);
        }
        for tenant in self.tenants.suspended.keys() {
            all.entry(tenant.clone()).or_default().is_suspended = true;
        }
        all
    }

    fn states(&self, progress: &Progress) -> States {
        let is_building = !self.has_caught_up && progress.cursor < *self.context.store.head().borrow();
        let shared = match progress.trouble {
            Some(_) => ViewState::Stalled,
            None if is_building => ViewState::Building,
            None => ViewState::Current,
        };
        let named = progress.tenants.iter().map(|(tenant, own)| {
            let is_stalled = own.parked > 0 || own.trouble.is_some();
            (tenant.clone(), if is_stalled { ViewState::Stalled } else { ViewState::Building })
        });
        let default = (self.parking.parked_of(&Tenant::DEFAULT) > 0).then_some((Tenant::DEFAULT, ViewState::Stalled));
        States::new(shared, default.into_iter().chain(named))
    }
}
