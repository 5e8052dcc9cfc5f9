//! Comes back for the records of the tenants that are [behind](crate::engine::consumer::behind).
//!
//! Each step reads one page of the log behind the checkpoint, beside the runner's usual page at the checkpoint. So the
//! other tenants go on, and a tenant that has caught up follows the checkpoint again.

use std::collections::BTreeMap;

use bombay_runtime::Shared;

use super::Runner;
use super::sliding::Overtaking;
use super::tenants::Behind;
use crate::domain::tenant::Tenant;
use crate::engine::consumer::window::Anchor;
use crate::engine::consumer::{Consumer, Delivery, overtaken};
use crate::engine::journal::decoded::Decoded;
use crate::store::partition::Partitions;
use crate::store::port::Commit;
use crate::{Error, Position};

/// Each tenant that rejoins deletes a mark in each partition, so this bounds the size of a commit.
const MAX_REJOINING: usize = 64;
/// The least and the most records that a window reads at once to catch up. The most is twice its usual page, so that
/// a tenant gains on the checkpoint even if all new records are its own.
const WINDOW_PAGE: (usize, usize) = (64, 2_048);

impl<C: Consumer> Runner<C> {
    /// The position up to which the records of a tenant that is behind may be taken now.
    fn limit_of(&self, tenant: &Tenant) -> Position {
        let frontier = self.cursor.max(self.sliding.read_to);
        self.tenants.stopped.get(tenant).map_or(frontier, |stop| frontier.min(stop.from.previous()))
    }

    /// Whether the tenant has caught up, in partitions that another node had taken further than the cursor too.
    fn can_rejoin(&self, tenant: &Tenant, behind: &Behind) -> bool {
        let frontier = self.cursor.max(self.sliding.read_to);
        let highest = behind.highest_mark().max(self.saved.highest(self.handles));
        behind.scanned >= frontier && frontier >= highest && !self.tenants.holds(tenant, false)
    }

    fn can_catch_up(&self, tenant: &Tenant, behind: &Behind) -> bool {
        let has_room = self.concurrency.is_none() || self.window.room_for(tenant, self.tenants.is_aside()) > 0;
        let has_records = behind.scanned < self.limit_of(tenant) && has_room && !self.tenants.holds(tenant, true);
        has_records || self.can_rejoin(tenant, behind)
    }

    pub(super) fn has_catching_up(&self) -> bool {
        self.is_reading() && self.tenants.behind.iter().any(|(tenant, behind)| self.can_catch_up(tenant, behind))
    }

    /// Takes one page for the tenant whose turn it is, and for all others that have got as far.
    pub(super) async fn catch_up(&mut self) -> Result<(), Error> {
        if self.concurrency.is_some() {
            // What has been read must lie behind the checkpoint, or a tenant that rejoins would miss its records in
            // between.
            self.commit_window(Overtaking::All).await?;
        }
        let ready = self.tenants.behind.iter().filter(|(tenant, behind)| self.can_catch_up(tenant, behind));
        let mut ready: BTreeMap<_, _> = ready.map(|(tenant, behind)| (tenant.clone(), behind.scanned)).collect();
        let turn = ready.iter().find(|(tenant, _)| **tenant > self.tenants.last_turn).or(ready.first_key_value());
        let Some((turn, &after)) = turn.filter(|_| self.is_reading()) else {
            return Ok(());
        };
        self.tenants.last_turn = turn.clone();
        let limit = match self.concurrency {
            Some(_) => self.window.room_for(turn, self.tenants.is_aside()).clamp(WINDOW_PAGE.0, WINDOW_PAGE.1),
            None => self.batch_size.saturating_mul(2),
        };
        ready.retain(|_, scanned| *scanned >= after);
        let (deliveries, mut until) = self.read_left_behind(after, limit, &ready).await?;

        let (mut batch, mut commit) = (self.consumer.begin(), Commit::default());
        let mut taken = &deliveries[..];
        if self.concurrency.is_none() {
            let Some(count) = self.take_all(&deliveries, &mut batch, &mut commit).await? else { return Ok(()) };
            until = deliveries.get(count).map_or(until, |left| left.record.position.previous());
            taken = &deliveries[..count];
        }
        self.is_loaded = false;
        let touched = self.note_progress(ready.into_keys(), taken, until, &mut commit)?;
        for delivery in deliveries.into_iter().filter(|_| self.concurrency.is_some()) {
            overtaken::add(&self.name, delivery.record.position, delivery.partition, &mut commit)?;
            self.window.insert(delivery, Anchor::Mark);
        }
        self.commit_batch(batch, commit, self.cursor, touched).await
    }

    /// The records above `after` that the tenants in `ready` have left behind, and the position up to which that has
    /// read.
    async fn read_left_behind(
        &mut self,
        after: Position,
        limit: usize,
        ready: &BTreeMap<Tenant, Position>,
    ) -> Result<(Vec<Delivery>, Position), Error> {
        if after >= self.cursor {
            return Ok((Vec::new(), after));
        }
        let mut span = self.read_span(after, self.cursor, limit).await?;
        span.records.retain(|record| record.position <= self.cursor);
        span.until = span.until.min(self.cursor);
        let select = |runner: &Self, record: &Shared<Decoded>| {
            let behind = runner.tenants.behind.get(&record.tenant).filter(|_| ready.contains_key(&record.tenant))?;
            let delivery = runner.delivery(record.clone(), false)?;
            let lacks_key = delivery.lacks_key() && record.position > behind.scanned;
            (behind.has_left(delivery.partition, record.position) || lacks_key).then_some(delivery)
        };
        self.select(span, self.cursor, select).await
    }

    /// Moves the marks of `tenants` past the records that were `taken` up to `until`, and lets those rejoin that have
    /// caught up. Returns the partitions whose checkpoint must be saved with that.
    fn note_progress(
        &mut self,
        tenants: impl Iterator<Item = Tenant>,
        taken: &[Delivery],
        until: Position,
        commit: &mut Commit,
    ) -> Result<Partitions, Error> {
        let (mut touched, mut rejoining) = (BTreeMap::<_, Partitions>::new(), 0);
        for Delivery { record, partition, .. } in taken {
            let partitions = touched.entry(&record.tenant).or_default();
            *partitions = partitions.union((*partition).into());
        }
        for tenant in tenants {
            let reached = (until.min(self.limit_of(&tenant)), touched.get(&tenant).copied().unwrap_or_default());
            self.tenants.advance(&tenant, reached, &self.name, commit)?;
            let has_caught_up = self.tenants.behind.get(&tenant).is_some_and(|it| self.can_rejoin(&tenant, it));
            if has_caught_up && rejoining < MAX_REJOINING {
                rejoining += 1;
                self.tenants.rejoin(&tenant, &self.name, commit)?;
            }
        }
        Ok(if rejoining > 0 { self.handles } else { touched.into_values().fold(Partitions::NONE, Partitions::union) })
    }
}
