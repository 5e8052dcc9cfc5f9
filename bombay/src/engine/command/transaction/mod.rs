//! Runs transactions, on the node where they were sent.
//!
//! The coordinator takes the transactions that wait as one batch (`queue.rs`), borrows the states of their aggregates
//! (`borrow.rs`), decides on them one after the other, and stores all in one commit (`batch.rs`). So transactions that
//! meet at a busy aggregate share their syncs, as commands do.
//!
//! That commit names the version of every aggregate that it has read, which alone makes it serializable with all other
//! commits. An aggregate on another node is reserved there (`reservation.rs`) only so that the commit does not keep
//! conflicting. A reservation may therefore expire at any time.

mod batch;
mod borrow;
pub(crate) mod intercept;
mod queue;
pub(crate) mod reservation;

use std::collections::HashMap;
use std::sync::OnceLock;

use bombay_runtime::Reply;
use bombay_runtime::platform::{self, BoxFuture, Mutex, Shared, WeakShared};
use futures_util::future::join_all;
use tokio::sync::watch;

use self::batch::Batch;
use self::queue::{Job, Queue};
use self::reservation::{Reservations, Reserve};
use super::aggregate::AnyHost;
use crate::Error;
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::Call;
use crate::bus::interceptor::Deliver;
use crate::domain::order::Incarnation;
use crate::engine::context::EngineContext;
use crate::engine::journal::idempotency::{FirstOutcome, IdempotencyRecord};
use crate::store::format::Format;

/// The hosts of a bus's aggregates, by their stored names.
pub(crate) type Hosts = HashMap<&'static str, Shared<dyn AnyHost>>;

pub(crate) struct Coordinator {
    pub(super) context: Shared<EngineContext>,
    hosts: Hosts,
    /// How often a transaction is decided again after a conflict.
    retries: u32,
    queue: Mutex<Queue>,
    /// Held while one borrower queues its requests at this node's actors.
    borrowing: tokio::sync::Mutex<()>,
    reservations: Reservations,
    /// The cluster, if this node is in one. The reference is weak, since the cluster holds the coordinator too.
    cluster: OnceLock<WeakShared<dyn Reserve>>,
    /// Each worker holds a receiver, so the channel is closed while no transaction runs or waits.
    workers: watch::Sender<()>,
}

impl Coordinator {
    pub(crate) fn new(context: Shared<EngineContext>, hosts: Hosts, retries: u32) -> Self {
        let (queue, borrowing, reservations, cluster, workers) = Default::default();
        Self { context, hosts, retries, queue, borrowing, reservations, cluster, workers }
    }

    pub(crate) fn reserve_through(&self, cluster: WeakShared<dyn Reserve>) {
        self.cluster.get_or_init(|| cluster);
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn is_idle(&self) -> bool {
        self.workers.is_closed()
    }

    /// Waits until every transaction has been answered.
    pub(crate) async fn idle(&self) {
        self.workers.closed().await;
    }

    fn start_worker(self: &Shared<Self>) {
        let (coordinator, working) = (self.clone(), self.workers.subscribe());
        platform::spawn(async move {
            coordinator.work().await;
            drop(working);
        });
    }

    /// Runs one batch after the other, for as long as a transaction can start.
    async fn work(self: &Shared<Self>) {
        loop {
            // Yield, so that the callers who were just answered can queue their next transactions in time for this batch.
            platform::yield_now().await;
            let Some((mut jobs, needs_help)) = self.queue.lock().take_batch() else { return };
            if needs_help {
                self.start_worker();
            }
            let locks = queue::locks_of(&jobs);
            while !jobs.is_empty() {
                jobs = self.attempt(jobs).await;
            }
            self.queue.lock().end_batch(&locks);
        }
    }

    /// Decides on `jobs`, commits and answers them. Returns those that need another attempt.
    async fn attempt(&self, jobs: Vec<Job>) -> Vec<Job> {
        let assignment = self.context.placement.assignment().clone();
        let (mut lookups, mut new, mut again) = (Vec::new(), Vec::new(), Vec::new());
        lookups.extend(jobs.iter().map(|job| self.first_outcome(&job.call, assignment.incarnation)));
        let first_outcomes = join_all(lookups).await;
        for (job, first_outcome) in jobs.into_iter().zip(first_outcomes) {
            match first_outcome {
                Ok(None) => new.push(job),
                Ok(Some(outcome)) => again.extend(job.answer(outcome)),
                Err(error) => again.extend(job.answer(Err(error.into()))),
            }
        }
        let mut batch = Batch::new(&self.context, assignment.incarnation, self.borrow_for(&new, &assignment).await);
        let mut decided = Vec::with_capacity(new.len());
        for job in new {
            if batch.is_full() {
                again.push(job);
                continue;
            }
            match batch.add(&job.call).await {
                Ok(answer) => decided.push((job, answer)),
                Err(error) => again.extend(job.answer(Err(error.into()))),
            }
        }
        let committed = batch.commit().await;
        for (job, answer) in decided {
            let outcome = committed.clone().and_then(|before| answer.into_outcome(&job.call, before));
            again.extend(job.answer(outcome));
        }
        again
    }

    async fn first_outcome(&self, call: &Call, incarnation: Incarnation) -> FirstOutcome {
        call.check_incarnation(incarnation)?;
        IdempotencyRecord::of(call).first_outcome(&self.context, call).await
    }
}

impl Deliver for Shared<Coordinator> {
    fn deliver<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            self.context.store.format().require(Format::Two, "a transaction")?;
            let _with_handler = call.set_with_interceptor(false);
            let (reply, answer) = Reply::channel();
            let needs_worker = self.queue.lock().push(Job::new(call.clone(), self.retries, reply))?;
            if needs_worker {
                self.start_worker();
            }
            call.admit();
            answer.await.unwrap_or(Err(Failure::Unknown(Error::ShutDown)))
        })
    }
}
