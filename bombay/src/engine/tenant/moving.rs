//! Moves a tenant to another database, and deletes one. Either can be killed at any point, and is then run again.
//!
//! 1. The home notes that the tenant is leaving, and the target that it is arriving. There it is frozen from the start.
//! 2. Its records are copied while it goes on working.
//! 3. It is suspended at home, until its sinks and effects have finished what they began. Then it is frozen.
//! 4. The rest of its records are copied, and its table entries.
//! 5. One commit at home decides the move, by naming the target as its place.
//! 6. The target releases it, the first database is pointed there, and the old copy is purged.
//!
//! Up to step 5, [`Directory::finish_work`] undoes what it finds, and from there on it does the rest. Before a step
//! changes another database than the home, it reads the residence there, and then writes the one at home. So a process
//! that has been overtaken by another fails at one of the two.

use std::time::Duration;

use bombay_runtime::platform::{self, Stopwatch};

use super::copy::{RecordCopy, copy_entries};
use super::directory::{Directory, MAX_HOPS, deleted};
use super::identity;
use super::purge::purge;
use super::stay::{Mode, Stay};
use crate::domain::index::definition::IndexId;
use crate::domain::tenant::Tenant;
use crate::engine::command::unique::rules_at_rest;
use crate::engine::consumer::behind;
use crate::engine::consumer::projection::coverage::indexes_at_rest;
use crate::engine::context::residence::{Attempt, Place, Work, paused};
use crate::engine::journal::BUS;
use crate::store::leases::{Heartbeat, Membership, NodeId};
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, Port};
use crate::{Error, Position};

/// The copies begin this far above the home's last position, since the tenant goes on writing there meanwhile.
const HEADROOM: u64 = 1_000_000_000;
/// How often the copy catches up with the home's log before the tenant is paused.
const ROUNDS: usize = 3;
const POLL: Duration = Duration::from_millis(20);

/// What a move waits for before it freezes the tenant.
pub(crate) struct Drain {
    /// The consumers whose work would be repeated if it were cut short. The one named `bus` also answers for effects.
    consumers: Vec<String>,
    limit: Duration,
}

impl Drain {
    pub(crate) fn new<'a>(consumers: impl Iterator<Item = &'a str>, limit: Duration) -> Self {
        let consumers = consumers.filter(|name| name.starts_with("sink:")).chain([BUS]).map(Into::into).collect();
        Self { consumers, limit }
    }

    async fn wait(&self, home: &Stay<'_>, attempt: Attempt) -> Result<(), Error> {
        if let Some(leases) = home.store.leases()
            && leases.renew(&visitor()).await?.members.is_empty()
        {
            return Ok(());
        }
        let waited = Stopwatch::start();
        for consumer in &self.consumers {
            loop {
                let marks = behind::read(home.store, consumer, home.tenant, Partitions::ALL).await?;
                let idle = marks.values().flatten().filter_map(|(_, marks)| marks.of_runner?.is_idle_for);
                if idle.filter(|idle_for| *idle_for == attempt).count() == Partition::COUNT {
                    break;
                } else if waited.elapsed() >= self.limit {
                    tracing::warn!(
                        consumer,
                        "{} is moved although work may be under way, which is then repeated",
                        home.tenant
                    );
                    return Ok(());
                }
                platform::sleep(POLL).await;
            }
        }
        Ok(())
    }
}

/// The heartbeat of a process that only wants to know whether there are nodes.
pub(super) fn visitor() -> Heartbeat {
    let node = NodeId((platform::random_u64() >> 1).cast_signed());
    Heartbeat { node, membership: Membership::Alone, lease: Duration::from_secs(3), suspects: Vec::new() }
}

/// The unique rules and the indexes that a database keeps up. Their entries can be copied only between equal ones.
pub(super) type Derived = (Vec<[u8; 8]>, Vec<(Vec<u8>, IndexId)>);

pub(super) async fn derived(store: &dyn Port, database: &str) -> Result<Derived, Error> {
    let building = || {
        Error::Unavailable(format!(
            "an index or a unique rule is being built in `{database}`; let a node finish that first"
        ))
    };
    rules_at_rest(store).await?.zip(indexes_at_rest(store).await?).ok_or_else(building)
}

async fn check_alike(home: &Stay<'_>, target: &Stay<'_>) -> Result<Derived, Error> {
    let (own, other) = (home.database.1, target.database.1);
    if !identity::check(target.store, other).await? {
        return Err(Error::Wiring(format!("no node has opened the database `{other}`; give it to all nodes first")));
    }
    let at_home = derived(home.store, own).await?;
    if at_home != derived(target.store, other).await? {
        let cure = "let the deployment finish first";
        return Err(Error::Unavailable(format!(
            "`{own}` and `{other}` have different indexes or unique rules; {cure}"
        )));
    }
    Ok(at_home)
}

fn explain(tenant: &Tenant, error: Error) -> Error {
    let cause = "another process has worked on it meanwhile, or a database was restarted";
    if error == Error::Conflict {
        Error::Unavailable(format!("{tenant} may be paused, since {cause}; try again"))
    } else {
        error
    }
}

impl Directory {
    /// Moves `tenant` to the database with the name `to`. If it lives there, this only finishes or undoes an earlier
    /// move.
    pub(crate) async fn move_tenant(&self, tenant: &Tenant, to: &str, drain: &Drain) -> Result<(), Error> {
        let (target, explain) = (self.index_of(to)?, |error| explain(tenant, error));
        let home = self.finish_work(tenant).await.map_err(explain)?.ok_or_else(|| deleted(tenant))?;
        if home == target {
            return Ok(());
        }
        match Box::pin(self.copy_and_decide(tenant, home, target, drain)).await {
            // Undoing anything now could be undoing the other process's move.
            Err(Error::Conflict) => Err(explain(Error::Conflict)),
            decided => decided.and(self.finish_work(tenant).await.map(drop).map_err(explain)),
        }
    }

    async fn copy_and_decide(&self, tenant: &Tenant, home: usize, target: usize, drain: &Drain) -> Result<(), Error> {
        let (mut target, mut home) = (self.stay(target, tenant).await?, self.stay(home, tenant).await?);
        let (Some(here @ Place::Here { .. }), None) = (home.place().cloned(), home.work()) else {
            return Err(Error::Conflict);
        };
        if matches!(target.place(), Some(Place::Here { .. })) {
            let (own, other) = (home.database.1, target.database.1);
            return Err(Error::Wiring(format!(
                "both `{own}` and `{other}` have {tenant}, as after a restore of one of them"
            )));
        }
        let (attempt, derived_before) = (Attempt::random(), check_alike(&home, &target).await?);
        let leaving = Some(Work::Leaving { to: target.database.1.into(), attempt });
        let head = home.store(here.clone(), leaving.clone(), Commit::default()).await?;
        let has_leftovers = target.work().is_some();
        let pointer = Place::Elsewhere(home.database.1.into());
        let start = target.change(pointer, Some(Work::Arriving(attempt)), Mode::Frozen(attempt)).await?;
        if has_leftovers {
            purge(tenant, &target).await?;
        }

        let mut records = RecordCopy::new(tenant, start, Position::new(head.get().saturating_add(HEADROOM)));
        for _ in 0..ROUNDS {
            records.copy_up_to(home.store.refresh().await?, home.store, &target).await?;
        }
        home.change(here.clone(), leaving.clone(), Mode::Draining(attempt)).await?;
        drain.wait(&home, attempt).await?;
        home.change(here, leaving.clone(), Mode::Frozen(attempt)).await?;

        let snapshot = home.store.freeze().await?;
        let numbering = records.finish(&*snapshot, &target).await?;
        copy_entries(tenant, &*snapshot, &target, &numbering).await?;
        if !numbering.is_above_old() || check_alike(&home, &target).await? != derived_before {
            return Err(Error::Unavailable(format!("too much has changed while {tenant} was copied; try again")));
        }
        home.store(Place::Elsewhere(target.database.1.into()), leaving, Commit::default()).await.map(drop)
    }

    /// Deletes all that `tenant` has. Its name stays taken.
    pub(crate) async fn delete(&self, tenant: &Tenant) -> Result<(), Error> {
        let deleting = async {
            if let Some(home) = self.finish_work(tenant).await? {
                let mut home = self.stay(home, tenant).await?;
                if !matches!(home.place(), Some(Place::Here { .. })) || home.work().is_some() {
                    return Err(Error::Conflict);
                }
                home.change(Place::Deleted, Some(Work::Purging), Mode::Frozen(Attempt::random())).await?;
                self.finish_work(tenant).await?;
            }
            Ok(())
        };
        deleting.await.map_err(|error| explain(tenant, error))
    }

    /// Finishes or undoes whatever has been begun for `tenant`. Returns its home, or `None` if it has been deleted.
    async fn finish_work(&self, tenant: &Tenant) -> Result<Option<usize>, Error> {
        let mut first = self.stay(0, tenant).await?;
        let mut home = self.follow_and_release(tenant).await?;
        let place = home.place().cloned().ok_or(Error::NotFound)?;
        if place == Place::Deleted && home.work().is_some() {
            purge(tenant, &home).await?;
            home.change(Place::Deleted, None, Mode::Gone).await?;
        }
        let pointer = if place == Place::Deleted { Place::Deleted } else { Place::Elsewhere(home.database.1.into()) };
        if home.database.0 != 0 && first.place() != Some(&pointer) {
            first.store(pointer.clone(), first.work().cloned(), Commit::default()).await?;
        }
        if let Some(work @ (Work::Leaving { to: other, .. } | Work::Arrived(other))) = &home.work().cloned() {
            // The tenant is released first, so that it does not wait for a database that may be down.
            if matches!(work, Work::Leaving { .. }) {
                home.change(place.clone(), Some(work.clone()), Mode::Active).await?;
            }
            let mut other = self.stay(self.index_of(other)?, tenant).await?;
            home.store(place.clone(), Some(work.clone()), Commit::default()).await?;
            other.change(pointer.clone(), Some(Work::Purging), Mode::Frozen(Attempt::random())).await?;
            purge(tenant, &other).await?;
            other.change(pointer, None, Mode::Gone).await?;
            home.store(place.clone(), None, Commit::default()).await?;
        }
        Ok((place != Place::Deleted).then_some(home.database.0))
    }

    /// Follows the residences to the tenant's home. If a move has been decided, this releases the tenant at its target.
    async fn follow_and_release<'a>(&'a self, tenant: &'a Tenant) -> Result<Stay<'a>, Error> {
        let mut stay = self.stay(0, tenant).await?;
        for _ in 0..MAX_HOPS {
            let Some(Place::Elsewhere(name)) = stay.place() else { return Ok(stay) };
            let mut next = self.stay(self.index_of(name)?, tenant).await?;
            if let Some(Work::Leaving { attempt, .. }) = stay.work()
                && next.work() == Some(&Work::Arriving(*attempt))
            {
                // The decision may have been read before it was durable on a standby, which this commit waits for.
                stay.store.commit(stay.guard()?).await?;
                let since = next.store.refresh().await?.next();
                next.change(Place::Here { since }, Some(Work::Arrived(stay.database.1.into())), Mode::Active).await?;
            }
            stay = next;
        }
        Err(paused(tenant))
    }
}
