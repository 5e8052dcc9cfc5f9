//! The transactions that wait on one node, and which of them form the next batch.
//!
//! Batches that run at the same time share no aggregate. Transactions that share one start in the order of their coming.

use std::collections::{HashSet, VecDeque};

use bombay_runtime::Reply;

use crate::Error;
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::Call;
use crate::bus::stream::StreamId;
use crate::engine::journal::idempotency::IdempotencyRecord;

/// The most transactions that wait. A further one fails as busy.
const MAX_WAITING: usize = 10_000;
/// The most batches that run at once.
const MAX_WORKERS: usize = 4;
/// A batch takes no further transaction once it has this many commands.
pub(super) const MAX_COMMANDS: usize = 512;
/// How many transactions that cannot start yet are passed over in search of others.
const MAX_PASSED: usize = 1_024;

pub(super) struct Job {
    pub(super) call: Call,
    /// The key of the transaction's idempotency record. Two copies of a transaction must not run at once.
    key: StreamId,
    retries_left: u32,
    reply: Reply<Outcome>,
}

impl Job {
    pub(super) fn new(call: Call, retries_left: u32, reply: Reply<Outcome>) -> Self {
        Self { key: IdempotencyRecord::of(&call).key.into(), call, retries_left, reply }
    }

    /// Answers the sender, or returns the job if it is to be decided again.
    pub(super) fn answer(self, outcome: Outcome) -> Option<Self> {
        if outcome == Err(Failure::NotSent(Error::Conflict)) && self.retries_left > 0 {
            return Some(Self { retries_left: self.retries_left - 1, ..self });
        }
        self.reply.send(outcome);
        None
    }

    /// What no other batch may use while this job runs.
    fn locks(&self) -> impl Iterator<Item = &StreamId> {
        self.call.parts().iter().map(Call::stream).chain([&self.key])
    }
}

pub(super) fn locks_of(jobs: &[Job]) -> Vec<StreamId> {
    jobs.iter().flat_map(Job::locks).cloned().collect()
}

#[derive(Default)]
pub(super) struct Queue {
    waiting: VecDeque<Job>,
    /// The locks of the batches that run.
    locked: HashSet<StreamId>,
    workers: usize,
    /// How many of the workers have no batch, and are about to take one.
    ready_workers: usize,
}

impl Queue {
    /// Adds `job`, and returns whether the caller must start a worker.
    pub(super) fn push(&mut self, job: Job) -> Result<bool, Error> {
        if self.waiting.len() >= MAX_WAITING {
            return Err(Error::Busy);
        }
        // A worker that holds one of the job's locks will come back for it.
        let can_start = !job.locks().any(|lock| self.locked.contains(lock));
        self.waiting.push_back(job);
        Ok(can_start && self.add_worker())
    }

    fn add_worker(&mut self) -> bool {
        let is_added = self.ready_workers == 0 && self.workers < MAX_WORKERS;
        self.workers += usize::from(is_added);
        self.ready_workers += usize::from(is_added);
        is_added
    }

    /// Takes the jobs for a ready worker, and says whether it must start another. With `None`, the worker must end.
    pub(super) fn take_batch(&mut self) -> Option<(Vec<Job>, bool)> {
        self.ready_workers -= 1;
        let (mut batch, mut passed, mut commands) = (Vec::new(), Vec::new(), 0);
        // The keys of the jobs that were taken, and the locks of those that were passed over.
        let mut held_up = HashSet::new();
        while commands < MAX_COMMANDS
            && passed.len() < MAX_PASSED
            && let Some(job) = self.waiting.pop_front()
        {
            if job.locks().any(|lock| self.locked.contains(lock) || held_up.contains(lock)) {
                held_up.extend(job.locks().cloned());
                passed.push(job);
            } else {
                held_up.insert(job.key.clone());
                commands += job.call.parts().len();
                batch.push(job);
            }
        }
        let has_more = commands >= MAX_COMMANDS && !self.waiting.is_empty();
        passed.into_iter().rev().for_each(|job| self.waiting.push_front(job));
        if batch.is_empty() {
            self.workers -= 1;
            return None;
        }
        self.locked.extend(batch.iter().flat_map(Job::locks).cloned());
        Some((batch, has_more && self.add_worker()))
    }

    /// Frees the locks of a batch. Its worker is ready again.
    pub(super) fn end_batch(&mut self, locks: &[StreamId]) {
        locks.iter().for_each(|lock| _ = self.locked.remove(lock));
        self.ready_workers += 1;
    }
}
