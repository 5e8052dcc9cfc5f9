//! Sets a tenant aside, so that the others go on: one that is suspended for a move, has stopped, or floods the window.
//!
//! Only that tenant's part of the runner changes. A whole reload would repeat the calls that are under way for others.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::try_join_all;

use super::Runner;
use super::sliding::Overtaking;
use super::tenants::{Behind, Marking, Suspension};
use crate::domain::tenant::Tenant;
use crate::engine::consumer::window::Anchor;
use crate::engine::consumer::{Consumer, behind, overtaken};
use crate::engine::context::residence::{self, TenantCell};
use crate::store::format::Format;
use crate::store::partition::Partitions;
use crate::store::port::Commit;
use crate::{Error, Position};

/// A tenant gives way once a full window has kept the runner from the end of the log for this long.
pub(super) const CROWDED_FOR: Duration = Duration::from_secs(1);
/// How often a runner looks whether the work of a tenant that it is to set aside has ended.
pub(super) const POLL: Duration = Duration::from_millis(20);

impl<C: Consumer> Runner<C> {
    /// Reads which tenants are suspended and which are behind.
    pub(super) async fn load_tenants(&mut self) -> Result<(), Error> {
        let (store, news) = (&*self.context.store, self.context.tenant_news.latest());
        if news > self.tenants.loaded_at {
            // The tail may hold records that have been purged since.
            self.tail.forget();
        }
        let loaded_at = news.max(*store.head().borrow());
        let (mut suspended, mut behind) = Default::default();
        if store.format() >= Format::Two && self.handles != Partitions::NONE {
            // A move writes its marks before it releases the tenant, so in this order none is missed.
            suspended = residence::suspended(store).await?;
            behind = behind::read(store, &self.name, &Tenant::DEFAULT, self.handles).await?;
        }
        if !behind.is_empty() {
            // A tenant that has come from another database has brought its logical clock along.
            self.context.hlc.observe(store.highest_hlc().await?);
        }
        self.tenants.suspended.clear();
        for (tenant, attempt) in suspended {
            let is_writable = TenantCell::Writable.exists(store, &tenant).await?;
            self.tenants.stopped.remove(&tenant);
            self.tenants.suspended.insert(tenant, Suspension { attempt, is_writable });
        }
        self.tenants.behind = behind.into_iter().map(|(tenant, marks)| (tenant, Behind::new(marks))).collect();
        self.tenants.loaded_at = loaded_at;
        Ok(())
    }

    /// Takes in that some tenant has been suspended or released since the last load.
    pub(super) async fn follow_tenants(&mut self) -> Result<(), Error> {
        if self.context.tenant_news.latest() > self.tenants.loaded_at {
            self.is_loaded = false;
            self.load_tenants().await?;
            self.load_dead_letters().await?;
            self.drop_departed().await?;
            (self.is_loaded, self.tenants.lacks_overtaken) = (true, true);
            self.consumer.reloaded();
        }
        if std::mem::take(&mut self.tenants.lacks_overtaken) && self.concurrency.is_some() {
            self.window.offer_all();
            self.load_overtaken().await?;
        }
        Ok(())
    }

    /// Takes out of the window the tenants that have been moved or deleted without this runner seeing them suspended.
    async fn drop_departed(&mut self) -> Result<(), Error> {
        let mut tenants = Vec::from_iter(self.window.tenants().cloned());
        tenants.retain(|tenant| !self.tenants.suspended.contains_key(tenant));
        let lookups: Vec<_> = tenants.iter().map(|it| TenantCell::Writable.exists(&*self.context.store, it)).collect();
        let are_here = try_join_all(lookups).await?;
        for (tenant, _) in tenants.iter().zip(are_here).filter(|(_, is_here)| !is_here) {
            self.window.positions_of(tenant).into_iter().for_each(|position| self.drop_slot(position));
        }
        Ok(())
    }

    /// The tenants that are to be set aside as soon as their work has ended.
    pub(super) fn to_set_aside(&self) -> BTreeSet<Tenant> {
        let stopped = self.tenants.stopped.keys().filter(|tenant| self.window.has_records_of(tenant));
        let all = self.tenants.to_acknowledge(self.handles).chain(stopped);
        all.filter(|_| self.concurrency.is_none() || self.stopped.is_none()).cloned().collect()
    }

    /// Whether something is under way for `tenant` that would be repeated if it were set aside now.
    fn is_working_for(&self, tenant: &Tenant) -> bool {
        let awaits_effect = self.tenants.suspended.contains_key(tenant) && self.context.effects.is_running_for(tenant);
        self.concurrency.is_some()
            && self.tenants.is_writable(tenant)
            && (self.window.running_of(tenant) > 0 || awaits_effect)
    }

    pub(super) async fn set_aside(&mut self) -> Result<(), Error> {
        let mut tenants = self.to_set_aside();
        tenants.retain(|tenant| !self.is_working_for(tenant));
        let is_crowded = self.sliding.full_since.as_ref().is_some_and(|since| since.elapsed() > CROWDED_FOR);
        if is_crowded && !self.window.has_room(self.tenants.is_aside()) {
            self.sliding.full_since = None;
            tenants.extend(
                self.window
                    .largest_tenant(self.tenants.is_aside())
                    .filter(|tenant| !self.tenants.holds(tenant, false))
                    .cloned(),
            );
        }
        if tenants.is_empty() {
            return Ok(());
        }
        if self.concurrency.is_some() {
            while !self.sliding.retried.is_empty() {
                self.commit_retry().await?;
            }
            self.commit_window(Overtaking::Finished).await?;
        }
        let mut commit = Commit::default();
        self.is_loaded = false;
        for tenant in tenants {
            let position = match self.concurrency {
                Some(_) => self.empty_window_of(&tenant, &mut commit)?,
                None => self.cursor,
            };
            let marking = Marking { consumer: &self.name, handles: self.handles, saved: &self.saved };
            self.tenants.leave(&tenant, position, marking, &mut commit)?;
        }
        self.commit(commit, self.cursor, self.handles).await.map(drop)
    }

    /// Takes out of the window a tenant's last records that have not begun, and returns the position before them. If no
    /// work may start for the tenant, its other records go too, each with a mark.
    fn empty_window_of(&mut self, tenant: &Tenant, commit: &mut Commit) -> Result<Position, Error> {
        // The marks of a tenant that is behind already stay where they are.
        let (mut may_leave, mut left_from) = (!self.tenants.behind.contains_key(tenant), self.sliding.read_to);
        for position in self.window.positions_of(tenant).into_iter().rev() {
            let Some(slot) = self.window.get(position) else { continue };
            let (anchor, partition) = (slot.anchor, slot.delivery.partition);
            may_leave &= anchor != Anchor::Checkpoint || !(slot.is_running() || slot.is_finished());
            if anchor == Anchor::Checkpoint && may_leave {
                left_from = position.previous();
            } else if !self.tenants.holds(tenant, anchor == Anchor::DeadLetter) {
                continue;
            } else if anchor == Anchor::Checkpoint {
                overtaken::add(&self.name, position, partition, commit)?;
            }
            self.drop_slot(position);
        }
        Ok(left_from)
    }
}
