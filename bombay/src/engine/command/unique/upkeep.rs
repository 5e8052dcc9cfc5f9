//! What a node does for unique rules when it gains a partition, before it writes there.
//!
//! It marks the partition as stale in each rule that it does not have, and brings its own rules up to date where they
//! are marked. A rule that has become stale everywhere is deleted, so that it is checked anew if it comes back.

use std::collections::BTreeSet;
use std::time::Duration;

use bombay_runtime::platform::{self, Mutex, Shared};

use super::UniqueRules;
use super::build::{OnDuplicate, PAGE, clear};
use super::rule::{Rule, RuleId, Span};
use super::status::{Phase, Status};
use crate::domain::order::Incarnation;
use crate::engine::context::placement::Assignment;
use crate::engine::until_stopped;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::Commit;
use crate::{Error, Position};

/// How long the background task waits before it tries again.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// A catch-up remembers this many of the streams that it has been through, so that it need not read them again.
const MAX_REMEMBERED: usize = 100_000;

/// The leases for which a step has been done.
#[derive(Default)]
pub(super) struct Progress {
    done: Mutex<Option<Assignment>>,
    /// Held by the task that does the step, for which the others wait.
    turn: tokio::sync::Mutex<()>,
}

impl Progress {
    pub(super) fn covers(&self, now: &Assignment, partition: Partition) -> bool {
        self.done.lock().as_ref().is_some_and(|done| {
            done.incarnation == now.incarnation
                && done.owned.has(partition)
                && done.fence(partition) == now.fence(partition)
        })
    }

    fn left_in(&self, now: &Assignment) -> Partitions {
        now.owned.iter().filter(|partition| !self.covers(now, *partition)).collect()
    }
}

impl UniqueRules {
    /// Keeps this node's rules up to date in its partitions, also in those that get no command.
    pub(crate) async fn start_upkeep(self: &Shared<Self>) -> Result<(), Error> {
        if self.rules.is_empty() {
            return Ok(());
        } else if !self.context.placement.has_leases {
            return self.catch_up().await;
        }
        let (rules, mut stop) = (self.clone(), self.context.stop.subscribe());
        let upkeep = async move {
            loop {
                let changed = rules.context.placement.changed();
                match rules.catch_up().await {
                    Ok(()) => changed.await,
                    Err(error) => {
                        tracing::warn!(%error, "the unique rules have not been brought up to date");
                        platform::timeout(RETRY_AFTER, changed).await;
                    }
                }
            }
        };
        platform::spawn(async move { _ = until_stopped(&mut stop, upkeep).await });
        Ok(())
    }

    pub(super) async fn mark(&self) -> Result<(), Error> {
        let _turn = self.marked.turn.lock().await;
        let assignment = self.context.placement.assignment().clone();
        self.mark_in(assignment).await
    }

    async fn mark_in(&self, assignment: Assignment) -> Result<(), Error> {
        let (context, gained) = (&self.context, self.marked.left_in(&assignment));
        if gained == Partitions::NONE {
            return Ok(());
        }
        loop {
            let (mut commit, mut cleared) = (fenced(&assignment, gained), Vec::new());
            for (id, was) in Status::read_all(&*context.store).await? {
                if self.rules.iter().any(|rule| rule.id == id) {
                    continue;
                }
                let mut now = Status { stale: was.stale.union(gained), ..was };
                if was.stale == Partitions::NONE {
                    now.since = context.store.refresh().await?;
                }
                if now.stale != was.stale {
                    now.phase = if now.stale == Partitions::ALL { Phase::Clearing } else { now.phase };
                    Status::replace(id, Some(was), Some(now), &mut commit)?;
                }
                cleared.extend((now.phase == Phase::Clearing).then_some(id));
            }
            if commit.is_empty() || context.try_in_incarnation(commit).await? {
                cleared.into_iter().for_each(|rule| self.clear_in_background(rule, assignment.incarnation));
                *self.marked.done.lock() = Some(assignment);
                return Ok(());
            }
        }
    }

    fn clear_in_background(&self, rule: RuleId, incarnation: Incarnation) {
        let (context, mut stop) = (self.context.clone(), self.context.stop.subscribe());
        platform::spawn(async move {
            if let Some(Err(error)) = until_stopped(&mut stop, clear(&context, rule, Some(incarnation))).await {
                tracing::warn!(%error, "the entries of a unique rule that is gone were not deleted");
            }
        });
    }

    pub(super) async fn catch_up(&self) -> Result<(), Error> {
        let (_turn, marking) = (self.caught_up.turn.lock().await, self.marked.turn.lock().await);
        let assignment = self.context.placement.assignment().clone();
        self.mark_in(assignment.clone()).await?;
        drop(marking);
        let gained = self.caught_up.left_in(&assignment);
        for rule in self.rules.iter().filter(|_| gained != Partitions::NONE).collect::<Vec<_>>() {
            while !self.try_catch_up(rule, &assignment, gained).await? {}
        }
        *self.caught_up.done.lock() = Some(assignment);
        Ok(())
    }

    /// Brings `rule` up to date in the `gained` partitions. Returns false if the rule was deleted meanwhile.
    async fn try_catch_up(&self, rule: &Rule, assignment: &Assignment, gained: Partitions) -> Result<bool, Error> {
        let (context, store) = (&*self.context, &*self.context.store);
        let start = self.build(rule, Some(assignment.incarnation), OnDuplicate::Warn).await?;
        let stale = start.stale.intersection(gained);
        if stale == Partitions::NONE {
            return Ok(true);
        }
        let (end, mut after, mut seen) = (store.refresh().await?, start.since, BTreeSet::new());
        loop {
            let was = Status::read(store, rule.id).await?;
            let Some(was) = was.filter(|was| was.phase == Phase::Built && was.since == start.since) else {
                return Ok(false);
            };
            let page = store.log(after, PAGE).await?;
            let is_left =
                |stream: &[u8]| rule.covers(stream) && stale.has(Partition::of(stream)) && !seen.contains(stream);
            let streams: BTreeSet<_> =
                page.items.iter().map(|record| &record.stream[..]).filter(|it| is_left(it)).collect();
            let mut commit = fenced(assignment, stale);
            self.index(rule, streams.iter().copied().collect(), Span::Since(start.since), &mut commit).await?;
            let next: Option<Position> =
                page.items.last().map(|last| last.position).filter(|last| page.more && *last < end);
            let now = if next.is_some() { was } else { Status { stale: was.stale.without(stale), ..was } };
            Status::replace(rule.id, Some(was), Some(now), &mut commit)?;
            if context.try_in_incarnation(commit).await? {
                let Some(next) = next else { return Ok(true) };
                if seen.len() >= MAX_REMEMBERED {
                    seen.clear();
                }
                seen.extend(streams.into_iter().map(<[u8]>::to_vec));
                after = next;
            }
        }
    }
}

fn fenced(assignment: &Assignment, partitions: Partitions) -> Commit {
    Commit { incarnation: Some(assignment.incarnation), fences: assignment.fences(partitions), ..Commit::default() }
}
