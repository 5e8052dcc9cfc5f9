//! Tasks and time on the ambient tokio runtime, which must have its timers enabled.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::pin::{Pin, pin};
use core::task::{Context, Poll, Waker};
use core::time::Duration;
use std::task::Wake;
use std::thread::{self, Thread};
use std::time::SystemTime;

use tokio::runtime::Handle;
use tokio::task::coop;
use tokio::time::{Instant, Sleep};

/// Remembers an executor, so that a plain thread can start tasks on it.
pub(crate) struct Spawner(Option<Handle>);

impl Spawner {
    /// Whichever executor runs the caller of `spawn`.
    pub const AMBIENT: Self = Self(None);

    pub fn current() -> Self {
        Self(Handle::try_current().ok())
    }

    pub fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        match &self.0 {
            Some(handle) => handle.spawn(future),
            None => tokio::spawn(future),
        };
    }
}

/// Waits for `duration`, counted from the first poll.
pub async fn sleep(duration: Duration) {
    tokio::time::sleep(duration).await;
}

/// Lets other tasks run.
pub async fn yield_now() {
    tokio::task::yield_now().await;
}

/// The wall clock, as time since 1970. It can step either way.
pub fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// A random number, not fit for secrets.
pub fn random_u64() -> u64 {
    // The thread's hash keys come from the operating system, and differ on each call.
    core::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

/// Measures time on a clock that never steps back.
pub struct Stopwatch(Instant);

impl Stopwatch {
    /// Starts at zero.
    pub fn start() -> Self {
        Self(Instant::now())
    }

    /// The time since the start.
    pub fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }
}

/// A timer that can be set again without allocating.
pub(crate) struct Alarm(Pin<Box<Sleep>>);

impl Alarm {
    pub fn after(delay: Duration) -> Self {
        Self(Box::pin(tokio::time::sleep(delay)))
    }

    pub fn reset(&mut self, delay: Duration) {
        self.0.as_mut().reset(Instant::now() + delay);
    }

    pub fn poll(&mut self, task: &mut Context<'_>) -> Poll<()> {
        self.0.as_mut().poll(task)
    }
}

/// Is pending now and then, so that a task which always finds work lets others run.
#[inline]
pub(crate) fn poll_turn(task: &mut Context<'_>) -> Poll<()> {
    coop::poll_proceed(task).map(|turn| turn.made_progress())
}

/// Parks this thread until `future` is ready.
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    std::thread_local! {
        static WAKER: Waker = Arc::new(Unpark(thread::current())).into();
    }

    let mut future = pin!(coop::unconstrained(future));
    WAKER.with(|waker| {
        loop {
            match future.as_mut().poll(&mut Context::from_waker(waker)) {
                Poll::Ready(output) => return output,
                Poll::Pending => thread::park(),
            }
        }
    })
}
