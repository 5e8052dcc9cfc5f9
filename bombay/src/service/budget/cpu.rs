//! Keeps requests from starving each other, or the runtime on which the bus renews its leases and probes are answered.
//!
//! A request's future runs through [`Account::run`]. Its short steps run on the runtime's workers, one *turn* each, so
//! that an account's backlog waits in the account's queue and not in the runtime's. Before a long step it calls [`heavy`],
//! and is then polled on a blocking thread, of which an account gets only a few.

use std::future::{pending, poll_fn};
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;

use bombay_runtime::platform::BoxFuture;
use futures_util::future::poll_immediate;
use tokio::sync::{Notify, SemaphorePermit};
use tokio::task::{JoinError, JoinSet, spawn_blocking, yield_now};

use super::{Account, acquire};

/// After its steps have taken this long, an account lets all other tasks go first.
const SLICE_MICROS: usize = 500;
/// A step counts for at least this long, which stands for the work around it, such as reading its request.
const MIN_STEP_MICROS: usize = 50;

/// What [`Account::run`] shares with the future that it polls. It is also that future's waker.
#[derive(Default)]
struct Job {
    woken: Notify,
    /// The number of [`Heavy`] guards that the future holds.
    heavy: AtomicUsize,
}

impl Wake for Job {
    fn wake(self: Arc<Self>) {
        self.woken.notify_one();
    }
}

tokio::task_local! {
    /// The job that is being polled, and whether that is on a blocking thread.
    static CURRENT: (Arc<Job>, bool);
}

/// While this guard lives, the future that holds it is polled off the runtime's workers.
pub(in crate::service) struct Heavy(Arc<Job>);

impl Drop for Heavy {
    fn drop(&mut self) {
        self.0.heavy.fetch_sub(1, Relaxed);
    }
}

/// If `is_heavy`, moves the calling future, which [`Account::run`] polls, to a blocking thread.
pub(in crate::service) async fn heavy(is_heavy: bool) -> Option<Heavy> {
    let guard = Heavy(is_heavy.then(|| CURRENT.try_with(|(job, _)| job.clone()))?.ok()?);
    guard.0.heavy.fetch_add(1, Relaxed);
    poll_fn(|context| {
        if CURRENT.with(|(_, is_blocking)| *is_blocking) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
    Some(guard)
}

/// Finishes a read of the store in a task of its own. Otherwise the read would keep its connection to the store while
/// its caller waits for a turn.
pub(in crate::service) async fn without_turns<T: Send + 'static>(read: impl Future<Output = T> + Send + 'static) -> T {
    let mut read = Box::pin(read);
    match poll_immediate(&mut read).await {
        Some(output) => output,
        None => in_task(read).await,
    }
}

/// Runs `work` in a task that goes on while the caller is not polled, and is cancelled if the caller is dropped.
pub(in crate::service) async fn in_task<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let mut task = JoinSet::new();
    task.spawn(work);
    joined(task.join_next().await.expect("the set has one task")).await
}

/// A task's output, or its panic. A task that was cancelled belongs to a runtime that is about to drop the caller too.
async fn joined<T>(result: Result<T, JoinError>) -> T {
    match result.map_err(JoinError::try_into_panic) {
        Ok(output) => output,
        Err(Ok(panic)) => resume_unwind(panic),
        Err(Err(_)) => pending().await,
    }
}

/// The right to take one short step. Dropping it counts the time that the step took.
pub(in crate::service) struct Turn<'a> {
    account: &'a Account,
    started: Instant,
    _permits: [Option<SemaphorePermit<'a>>; 2],
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let micros = usize::try_from(self.started.elapsed().as_micros()).unwrap_or(usize::MAX);
        self.account.slice_used.fetch_add(micros.clamp(MIN_STEP_MICROS, 1_000_000), Relaxed);
    }
}

impl Account {
    /// Waits until the account may take one short step. The turn must not be held across an `await`.
    pub(in crate::service) async fn turn(&self) -> Turn<'_> {
        let mut _permits = [self.turns.acquire_many(self.permits_per_step()).await.ok(), None];
        if let Some(tenant) = &self.tenant {
            _permits[1] = tenant.turns.acquire_many(tenant.permits_per_step()).await.ok();
        }
        if self.slice_used.load(Relaxed) >= SLICE_MICROS {
            self.slice_used.store(0, Relaxed);
            // The worker first looks for input and runs the other tasks that are ready.
            yield_now().await;
        }
        Turn { account: self, started: Instant::now(), _permits }
    }

    /// Runs `work` on this account's processor time.
    ///
    /// The returned future must be polled until it ends or is dropped, since it may hold a turn that others wait for. For
    /// the same reason, `work` must not itself call `run` or `turn`.
    pub(in crate::service) fn run<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        self: Arc<Self>,
        work: F,
    ) -> impl Future<Output = T> + use<T, F> {
        // It is boxed here, or the returned future would reserve room for it too.
        self.run_boxed(Box::pin(work))
    }

    async fn run_boxed<T: Send + 'static>(self: Arc<Self>, mut work: BoxFuture<'static, T>) -> T {
        let job = Arc::new(Job::default());
        loop {
            let (is_heavy, current) = (job.heavy.load(Relaxed) > 0, job.clone());
            let step = move || {
                let waker = Waker::from(current.clone());
                let poll = || work.as_mut().poll(&mut Context::from_waker(&waker));
                (CURRENT.sync_scope((current, is_heavy), poll), work)
            };
            let polled;
            (polled, work) = if is_heavy {
                let of_tenant = self.tenant.as_ref().map(|tenant| &tenant.heavy_threads);
                let permits =
                    acquire([Some(&self.heavy_threads), of_tenant, None, Some(&self.budget.heavy_threads)]).await;
                // The permits go with the step, which runs on even if the client has left.
                joined(spawn_blocking(move || (step(), permits).0).await).await
            } else {
                let _turn = self.turn().await;
                step()
            };
            match polled {
                Poll::Ready(output) => return output,
                Poll::Pending => job.woken.notified().await,
            }
        }
    }
}
