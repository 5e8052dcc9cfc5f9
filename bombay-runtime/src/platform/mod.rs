//! Everything that differs between platforms: shared pointers, locks, tasks, time and random numbers.
//!
//! The target and the features choose the files below. One of `threaded` and `local` decides whether values can cross
//! threads, and the others decide which executor polls the tasks and keeps the time. The rest of Bombay sees the same
//! names on every platform.

use core::future::{Future, poll_fn};
use core::pin::pin;
use core::task::Poll;
use core::time::Duration;

mod panic;
pub use panic::{Panic, catch_panic, catch_panic_async};

core::cfg_select! {
    bombay_loom => {
        mod model;
        mod threaded;
        use loom::{sync as primitives, thread_local};
        pub use {model::*, threaded::*};
    }
    all(feature = "multi-thread", target_family = "wasm", target_os = "unknown") => {
        compile_error!("a browser has one thread; turn off Bombay's default features and enable `single-thread`");
        mod host;
        mod local;
        mod monotonic;
        pub use {host::*, local::*, monotonic::*};
    }
    // `multi-thread` wins over `single-thread`. Cargo unifies features, and a server that one dependency had made
    // single-threaded would panic at its first spawn.
    feature = "multi-thread" => {
        mod spin_lock;
        #[cfg(feature = "simulation")]
        mod simulated;
        mod threaded;
        mod tokio;
        mod workers;
        use std::{sync as primitives, thread_local};
        #[cfg(feature = "simulation")]
        pub use simulated::{Machine, on_machine};
        pub use {self::tokio::*, threaded::*};
        pub(crate) use {spin_lock::*, workers::*};
    }
    all(feature = "single-thread", target_family = "wasm", target_os = "unknown") => {
        mod browser;
        mod local;
        mod monotonic;
        pub use {browser::*, local::*, monotonic::*};
    }
    all(feature = "single-thread", target_arch = "arm", target_os = "none") => {
        mod embassy;
        mod host;
        mod local;
        mod monotonic;
        use embassy::enter;
        pub use {host::*, local::*, monotonic::*};
    }
    all(feature = "single-thread", not(any(target_os = "none", target_os = "unknown"))) => {
        mod local;
        mod local_set;
        mod tokio;
        use local_set::{enter, spawn_here};
        pub use {self::tokio::*, local::*};
    }
    _ => {
        mod host;
        mod local;
        mod monotonic;
        pub use {host::*, local::*, monotonic::*};
    }
}

core::cfg_select! {
    any(bombay_loom, all(feature = "multi-thread", not(all(target_family = "wasm", target_os = "unknown")))) => {
        pub(crate) mod inline;
    }
    _ => {
        #[path = "never_inline.rs"]
        pub(crate) mod inline;
    }
}

// These builds use the plain mutex as their spin lock: one thread never contends, and loom must see the lock.
#[cfg(any(bombay_loom, not(feature = "multi-thread"), all(target_family = "wasm", target_os = "unknown")))]
pub(crate) use self::{Mutex as SpinLock, MutexGuard as SpinLockGuard};

/// The actor whose code is running on this thread. Actors are given by their numbers, and zero means none.
#[derive(Clone, Copy, Default)]
pub(crate) struct CurrentActor {
    pub actor: u64,
    /// The parent that is waiting for this actor to stop, and so will not answer it.
    pub awaited_by: u64,
}

impl CurrentActor {
    pub const NONE: Self = Self { actor: 0, awaited_by: 0 };

    /// Runs `work` with this as the current actor, and restores the previous one afterwards.
    #[inline]
    pub fn scope<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(CurrentActor);
        impl Drop for Restore {
            #[inline]
            fn drop(&mut self) {
                self.0.install();
            }
        }
        let _restore = Restore(self.install());
        work()
    }
}

/// Awaits `main`, and sets up whatever the platform needs so that `main` can spawn actors.
///
/// | build | where to await `run` | when `main` ends, live actors |
/// |---|---|---|
/// | `multi-thread` | any tokio runtime | keep running |
/// | `single-thread`, with an operating system | `#[tokio::main]` or `block_on` | are killed, without `on_stop` |
/// | `single-thread`, in a browser | any task | keep running |
/// | `single-thread`, on a Cortex-M | a task of Embassy's thread-mode executor | keep running |
///
/// Under `single-thread` with an operating system, `run` creates a tokio `LocalSet`. Under `multi-thread` and in a
/// browser, `run` only awaits `main`.
///
/// ```
/// # use bombay_runtime as bombay;
/// # use std::time::Duration;
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), ()> {
/// bombay::run(async {
///     // Actors can be spawned here, in every build.
///     bombay::sleep(Duration::from_secs(1)).await;
/// })
/// .await;
/// # Ok(()) }
/// ```
///
/// # Panics
/// On a Cortex-M, panics if it is awaited outside Embassy's thread-mode executor.
pub async fn run<F: Future>(main: F) -> F::Output {
    enter(main).await
}

/// The default `enter`, for an executor that needs no setup. It is imported by glob, so that the `enter` of `embassy`
/// or `local_set` shadows it.
#[allow(dead_code)]
mod ambient {
    pub(super) fn enter<F: Future>(main: F) -> F {
        main
    }
}
#[allow(unused_imports)]
use ambient::*;

/// Runs `future` in a task of its own, to its end.
pub fn spawn(future: impl Future<Output = ()> + MaybeSend + 'static) {
    Spawner::AMBIENT.spawn(future);
}

/// Waits for `future`, unless `cancel` is ready first. If both are ready, `cancel` wins.
pub(crate) async fn unless_cancelled<F: Future>(cancel: impl Future, future: F) -> Option<F::Output> {
    let (mut cancel, mut future) = (pin!(cancel), pin!(future));
    poll_fn(|task| match cancel.as_mut().poll(task) {
        Poll::Ready(_) => Poll::Ready(None),
        Poll::Pending => future.as_mut().poll(task).map(Some),
    })
    .await
}

/// Waits at most `limit` for `future`, and returns `None` on timeout. No timer is set if `future` is ready at once.
pub fn timeout<F: Future>(limit: Duration, future: F) -> impl Future<Output = Option<F::Output>> {
    until(sleep(limit), future)
}

/// Waits for `future` until `expiry` is ready, which is polled only while `future` is not.
pub(crate) async fn until<F: Future>(expiry: impl Future<Output = ()>, future: F) -> Option<F::Output> {
    let (mut future, mut expiry) = (pin!(future), pin!(expiry));
    poll_fn(|task| match future.as_mut().poll(task) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => expiry.as_mut().poll(task).map(|()| None),
    })
    .await
}
