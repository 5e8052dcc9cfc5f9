//! What a runner knows of the tenants that do not simply follow its checkpoint. It does no I/O; `catch_up.rs` does.

use std::collections::BTreeMap;

use crate::domain::codec;
use crate::domain::tenant::Tenant;
use crate::engine::consumer::behind::{self, Author, ByPartition, Mark, Marks};
use crate::engine::consumer::checkpoint::Checkpoint;
use crate::engine::context::residence::Attempt;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, Table};
use crate::{Error, Position};

/// Each map has at most one entry for each tenant that has stopped, floods the consumer or is being moved.
#[derive(Default)]
pub(super) struct Tenants {
    pub(super) behind: BTreeMap<Tenant, Behind>,
    pub(super) stopped: BTreeMap<Tenant, Stop>,
    pub(super) suspended: BTreeMap<Tenant, Suspension>,
    /// `suspended` and `behind` reflect every note about a tenant up to this position.
    pub(super) loaded_at: Position,
    /// Set when a tenant has been released, so that its overtaken records must be put back into the window.
    pub(super) lacks_overtaken: bool,
    /// The tenant whose turn to catch up it was last.
    pub(super) last_turn: Tenant,
}

/// A tenant whose records the runner passes over, in the partitions that have marks.
pub(super) struct Behind {
    marks: ByPartition,
    /// No record that was left behind lies at or below this position. It runs ahead of the marks.
    pub(super) scanned: Position,
}

/// Why the runner handles no record of a tenant from a position on, until an operator resumes it.
pub(super) struct Stop {
    pub(super) from: Position,
    pub(super) reason: String,
    /// Whether too many of its records are parked. It then goes on by itself once half of them have gone.
    pub(super) is_full: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Suspension {
    pub(super) attempt: Attempt,
    /// Whether work that is under way can still be committed.
    pub(super) is_writable: bool,
}

/// The consumer and the partitions that marks are written for.
#[derive(Clone, Copy)]
pub(super) struct Marking<'a> {
    pub(super) consumer: &'a str,
    pub(super) handles: Partitions,
    pub(super) saved: &'a Checkpoint,
}

impl Behind {
    pub(super) fn new(marks: ByPartition) -> Self {
        Self { scanned: marks.values().map(|marks| marks.left_from()).min().unwrap_or_default(), marks }
    }

    /// Whether the record at `position` has been left behind in `partition`, and is still to be handled.
    pub(super) fn has_left(&self, partition: Partition, position: Position) -> bool {
        position > self.scanned && self.marks.get(&partition).is_some_and(|marks| position > marks.left_from())
    }

    /// The position that the runner must have reached before the tenant can follow the checkpoint again.
    pub(super) fn highest_mark(&self) -> Position {
        self.marks.values().map(|marks| marks.left_from()).max().unwrap_or_default()
    }
}

impl Tenants {
    /// Whether the record at `position` is to be handled as the checkpoint passes it. Without a `partition` that is
    /// known, that is so only for a tenant that is behind nowhere.
    pub(super) fn is_in_turn(&self, tenant: &Tenant, partition: Option<Partition>, position: Position) -> bool {
        self.behind.get(tenant).is_none_or(|behind| {
            partition
                .is_some_and(|partition| behind.marks.get(&partition).is_none_or(|marks| marks.is_in_turn(position)))
        })
    }

    /// The partitions in which the record at `position` has been left behind.
    pub(super) fn left_in(&self, tenant: &Tenant, position: Position) -> Partitions {
        let marks = self.behind.get(tenant).into_iter().flat_map(|behind| &behind.marks);
        marks.filter(|(_, marks)| position > marks.left_from()).map(|(partition, _)| *partition).collect()
    }

    /// Tells whether a tenant is behind.
    pub(super) fn is_aside(&self) -> impl Fn(&Tenant) -> bool {
        |tenant| self.behind.contains_key(tenant)
    }

    pub(super) fn has_stopped_at(&self, tenant: &Tenant, position: Position) -> bool {
        self.stopped.get(tenant).is_some_and(|stop| stop.from <= position)
    }

    /// Whether no work may start for `tenant`. A stop does not hold up the retries of its dead letters.
    pub(super) fn holds(&self, tenant: &Tenant, is_retry: bool) -> bool {
        self.suspended.contains_key(tenant) || (!is_retry && self.stopped.contains_key(tenant))
    }

    pub(super) fn is_writable(&self, tenant: &Tenant) -> bool {
        self.suspended.get(tenant).is_none_or(|suspension| suspension.is_writable)
    }

    /// Lets the tenants go on that have stopped and for which `is_chosen` holds, and returns them.
    pub(super) fn resume(&mut self, is_chosen: impl Fn(&Tenant, &Stop) -> bool) -> Vec<Tenant> {
        let ended = self.stopped.extract_if(.., |tenant, stop| is_chosen(tenant, stop));
        let resumed = Vec::from_iter(ended.map(|(tenant, _)| tenant));
        self.lacks_overtaken |= !resumed.is_empty();
        resumed
    }

    /// The suspended tenants whose marks do not yet say that the runner has set them aside.
    pub(super) fn to_acknowledge(&self, handles: Partitions) -> impl Iterator<Item = &Tenant> {
        let is_acknowledged = move |tenant, attempt| {
            let mark = |partition| self.behind.get(tenant)?.marks.get(&partition)?.of_runner;
            handles.iter().all(|partition| mark(partition).is_some_and(|mark| mark.is_idle_for == Some(attempt)))
        };
        self.suspended.iter().filter(move |(tenant, it)| !is_acknowledged(tenant, it.attempt)).map(|(tenant, _)| tenant)
    }

    /// Leaves the tenant's records above `position` behind, in the partitions where they are not already.
    pub(super) fn leave(
        &mut self,
        tenant: &Tenant,
        position: Position,
        Marking { consumer, handles, saved }: Marking<'_>,
        commit: &mut Commit,
    ) -> Result<(), Error> {
        let is_idle_for = self.suspended.get(tenant).map(|suspension| suspension.attempt);
        let behind =
            self.behind.entry(tenant.clone()).or_insert(Behind { marks: ByPartition::new(), scanned: position });
        for partition in handles.iter() {
            let position = match behind.marks.get(&partition) {
                Some(_) if is_idle_for.is_none() => continue,
                Some(marks) => marks.of_runner.or(marks.of_move).map_or(position, |mark| mark.position),
                None => {
                    behind.scanned = behind.scanned.min(position);
                    position.max(saved.of(partition))
                }
            };
            let mark = Mark { position, is_idle_for };
            behind.marks.entry(partition).or_default().of_runner = Some(mark);
            mark.store(behind::key(consumer, tenant, partition, Author::Runner), commit)?;
        }
        Ok(())
    }

    /// Notes that the records which were left behind have been taken up to `position`. Those were in the `touched`
    /// partitions, so no other mark has to be written.
    pub(super) fn advance(
        &mut self,
        tenant: &Tenant,
        (position, touched): (Position, Partitions),
        consumer: &str,
        commit: &mut Commit,
    ) -> Result<(), Error> {
        let Some(behind) = self.behind.get_mut(tenant).filter(|behind| behind.scanned < position) else {
            return Ok(());
        };
        behind.scanned = position;
        let is_raised = |partition: Partition, marks: &Marks| touched.has(partition) && marks.left_from() < position;
        for (partition, marks) in behind.marks.iter_mut().filter(|(partition, marks)| is_raised(**partition, marks)) {
            let mark = marks.of_runner.insert(Mark::at(position));
            mark.store(behind::key(consumer, tenant, *partition, Author::Runner), commit)?;
        }
        Ok(())
    }

    /// Lets a tenant that has caught up follow the checkpoint again.
    pub(super) fn rejoin(&mut self, tenant: &Tenant, consumer: &str, commit: &mut Commit) -> Result<(), Error> {
        for (partition, marks) in self.behind.remove(tenant).into_iter().flat_map(|behind| behind.marks) {
            commit.delete(Table::Marks, behind::key(consumer, tenant, partition, Author::Runner));
            if let Some(mark) = marks.of_move {
                // A later move may have written this mark anew.
                let key = behind::key(consumer, tenant, partition, Author::Move);
                commit.expect(Table::Marks, key.clone(), Some(codec::encode(&mark)?));
                commit.delete(Table::Marks, key);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONSUMER: &str = "sink:search";

    fn north() -> Tenant {
        Tenant::named("north").unwrap()
    }

    fn partitions(indexes: &[u8]) -> Partitions {
        indexes.iter().copied().map(Partition::numbered).collect()
    }

    /// `north` is behind in the first partitions, from each of these positions.
    fn behind_from(positions: &[u64]) -> Tenants {
        let marks = positions.iter().map(|at| Marks { of_runner: Some(Mark::at(Position::new(*at))), of_move: None });
        let behind = Behind::new((0..).map(Partition::numbered).zip(marks).collect());
        Tenants { behind: [(north(), behind)].into(), ..Tenants::default() }
    }

    fn marks_of(tenants: &Tenants) -> Vec<u64> {
        tenants.behind[&north()].marks.values().map(|marks| marks.left_from().get()).collect()
    }

    /// Returns how many marks this has written.
    fn leave(tenants: &mut Tenants, position: u64, handles: Partitions) -> usize {
        let (saved, mut commit) = (Checkpoint::default(), Commit::default());
        let marking = Marking { consumer: CONSUMER, handles, saved: &saved };
        tenants.leave(&north(), Position::new(position), marking, &mut commit).unwrap();
        commit.writes.len()
    }

    /// Returns how many marks this has written.
    fn advance(tenants: &mut Tenants, position: u64, touched: &[u8]) -> usize {
        let mut commit = Commit::default();
        tenants.advance(&north(), (Position::new(position), partitions(touched)), CONSUMER, &mut commit).unwrap();
        commit.writes.len()
    }

    fn stop() -> Stop {
        Stop { from: Position::ZERO, reason: String::new(), is_full: false }
    }

    #[test]
    fn a_record_is_left_behind_only_above_its_partitions_mark_and_above_what_has_been_scanned() {
        let mut tenants = behind_from(&[3, 7]);
        let left_in = [3, 4, 7, 8].map(|position| tenants.left_in(&north(), Position::new(position)));
        assert_eq!(left_in, [&[][..], &[0], &[0], &[0, 1]].map(partitions));

        advance(&mut tenants, 5, &[]);
        let behind = &tenants.behind[&north()];
        let first_left = |index| (1..10).find(|at| behind.has_left(Partition::numbered(index), Position::new(*at)));
        assert_eq!([0, 1, 2].map(first_left), [Some(6), Some(8), None]);
        assert_eq!(behind.highest_mark(), Position::new(7));
    }

    #[test]
    fn catching_up_writes_only_the_marks_that_it_raises_in_the_partitions_that_it_has_touched() {
        let mut tenants = behind_from(&[3, 3, 5, 7]);
        assert_eq!(advance(&mut tenants, 5, &[0, 2, 3]), 1);
        assert_eq!(advance(&mut tenants, 5, &[1]), 0, "it has got no further");
        assert_eq!(marks_of(&tenants), [5, 3, 5, 7]);
    }

    #[test]
    fn a_tenant_that_is_behind_keeps_its_marks_and_each_attempt_at_a_move_is_acknowledged_in_them() {
        let (mut tenants, handles) = (behind_from(&[3]), partitions(&[0, 1]));
        assert_eq!(leave(&mut tenants, 5, handles), 1);
        for _ in 0..2 {
            tenants.suspended.insert(north(), Suspension { attempt: Attempt::random(), is_writable: true });
            assert_eq!(Vec::from_iter(tenants.to_acknowledge(handles)), [&north()]);
            assert_eq!(leave(&mut tenants, 9, handles), 2);
            assert_eq!(tenants.to_acknowledge(handles).count(), 0);
        }
        assert_eq!(marks_of(&tenants), [3, 5]);
    }

    #[test]
    fn a_stop_holds_up_no_retry_and_a_suspension_holds_up_all_work() {
        let allowed = |tenants: &Tenants| {
            (!tenants.holds(&north(), false), !tenants.holds(&north(), true), tenants.is_writable(&north()))
        };
        let mut tenants = Tenants { stopped: [(north(), stop())].into(), ..Tenants::default() };
        assert_eq!(allowed(&tenants), (false, true, true));
        for is_writable in [true, false] {
            tenants.suspended.insert(north(), Suspension { attempt: Attempt::random(), is_writable });
            assert_eq!(allowed(&tenants), (false, false, is_writable));
        }
    }

    #[test]
    fn overtaken_records_are_wanted_back_once_a_tenant_has_been_resumed() {
        let mut tenants = Tenants { stopped: [(north(), stop())].into(), ..Tenants::default() };
        assert_eq!((tenants.resume(|_, _| false), tenants.lacks_overtaken), (vec![], false));
        assert_eq!((tenants.resume(|_, _| true), tenants.lacks_overtaken), (vec![north()], true));
        assert_eq!((tenants.resume(|_, _| true), tenants.lacks_overtaken), (vec![], true));
    }
}
