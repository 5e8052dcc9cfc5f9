//! Tasks and time from an executor that the program installs, such as Embassy or a simulation.

use alloc::boxed::Box;
use core::future::poll_fn;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use super::BoxFuture;

/// What the runtime needs from an executor that runs on one thread.
pub trait Host: Sync {
    /// Polls `task` to its end, starting after this call has returned.
    fn spawn(&self, task: BoxFuture<'static, ()>);
    /// The time since some fixed moment. It never steps back.
    fn uptime(&self) -> Duration;
    /// Wakes `waker` once `uptime` has reached `due`. The runtime calls this again at each poll, so waking early is
    /// harmless.
    fn wake_at(&self, due: Duration, waker: &Waker);
    /// The wall clock, as time since 1970.
    fn unix_time(&self) -> Duration;
    /// A random number.
    fn random_u64(&self) -> u64;
}

static HOST: spin::Once<&'static dyn Host> = spin::Once::new();

/// Chooses the executor, before the first actor starts. Later calls change nothing.
pub fn install(host: &'static dyn Host) {
    HOST.call_once(|| host);
}

fn host() -> &'static dyn Host {
    *HOST.get().expect(
        "Bombay has no executor; enable `multi-thread`, or enable `single-thread` and spawn inside `bombay::run`",
    )
}

pub(super) fn spawn_here(future: impl Future<Output = ()> + 'static) {
    host().spawn(Box::pin(future));
}

/// Lets other tasks run.
pub async fn yield_now() {
    let mut yielded = false;
    poll_fn(|task| {
        if core::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

pub(super) fn uptime() -> Duration {
    host().uptime()
}

/// The wall-clock time since 1970. The clock can jump forwards or backwards.
pub fn unix_time() -> Duration {
    host().unix_time()
}

/// A random number, not fit for secrets.
pub fn random_u64() -> u64 {
    host().random_u64()
}

/// A timer that can be set again without allocating.
pub(crate) struct Timer(Duration);

impl Timer {
    pub fn after(delay: Duration) -> Self {
        Self(host().uptime().saturating_add(delay))
    }

    pub fn reset(&mut self, delay: Duration) {
        *self = Self::after(delay);
    }

    pub fn poll(&mut self, task: &mut Context<'_>) -> Poll<()> {
        if host().uptime() >= self.0 {
            return poll_proceed(task);
        }
        host().wake_at(self.0, task.waker());
        Poll::Pending
    }
}

/// Returns `Pending` now and then, so that a task which always finds work lets other tasks run.
pub(crate) fn poll_proceed(task: &mut Context<'_>) -> Poll<()> {
    static TURNS: super::StaticMutex<u8> = super::StaticMutex::new(0);
    let mut turns = TURNS.lock();
    *turns = turns.wrapping_add(1);
    if *turns != 0 {
        return Poll::Ready(());
    }
    drop(turns);
    task.waker().wake_by_ref();
    Poll::Pending
}
