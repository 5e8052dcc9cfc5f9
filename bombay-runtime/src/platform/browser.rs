//! Tasks and time on the event loop of a page or a worker.
//!
//! Tasks are microtasks, and the browser runs no timer, input or painting until there are none left. So
//! Bombay's tasks get a slice of time, after which they wait for the event loop to turn.

use alloc::vec::Vec;
use core::cell::RefCell;
use core::future::poll_fn;
use core::mem;
use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};
use core::time::Duration;

use gloo_timers::future::TimeoutFuture;
use web_time::{Instant, SystemTime};

/// How long Bombay's tasks may run before they let the browser's event loop run: half a frame at 60 Hz.
const SLICE: Duration = Duration::from_millis(8);
/// Within a time slice, a busy task yields to the other tasks once in this many calls of `poll_proceed`.
const TURNS: u32 = 64;
/// The longest delay that `setTimeout` takes. With a longer one it fires at once.
const LONGEST_TIMEOUT_MS: u128 = i32::MAX as u128;

/// The current time slice, which lasts until the browser's event loop next runs.
struct Slice {
    ends: Duration,
    turns: u32,
    /// The tasks that wait for the next slice, in order. The first is the one that used this slice up.
    waiting: Vec<Waker>,
}

std::thread_local! {
    static ORIGIN: Instant = Instant::now();
    static CURRENT_SLICE: RefCell<Option<Slice>> = const { RefCell::new(None) };
}

pub(super) fn spawn_here(future: impl Future<Output = ()> + 'static) {
    wasm_bindgen_futures::spawn_local(future);
}

/// Lets other tasks run. If Bombay's tasks have used up their time slice, this lets the browser's event loop run too.
pub async fn yield_now() {
    let mut yielded = false;
    poll_fn(|task| {
        if mem::replace(&mut yielded, true) {
            return poll_proceed(task);
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

pub(super) fn uptime() -> Duration {
    ORIGIN.with(Instant::elapsed)
}

/// The wall-clock time since 1970. The clock can jump forwards or backwards.
pub fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// A random number, not fit for secrets.
pub fn random_u64() -> u64 {
    let half = || (js_sys::Math::random() * 2f64.powi(32)) as u64;
    half() << 32 | half()
}

/// A timer that holds one `setTimeout` at most, and clears it when dropped.
pub(crate) struct Timer {
    due: Duration,
    timeout: Option<TimeoutFuture>,
}

impl Timer {
    pub fn after(delay: Duration) -> Self {
        Self { due: uptime().saturating_add(delay), timeout: None }
    }

    pub fn reset(&mut self, delay: Duration) {
        *self = Self::after(delay);
    }

    pub fn poll(&mut self, task: &mut Context<'_>) -> Poll<()> {
        loop {
            let left = self.due.saturating_sub(uptime());
            if left.is_zero() {
                return poll_proceed(task);
            }
            let millis = left.as_nanos().div_ceil(1_000_000).min(LONGEST_TIMEOUT_MS) as u32;
            ready!(Pin::new(self.timeout.get_or_insert_with(|| TimeoutFuture::new(millis))).poll(task));
            self.timeout = None;
        }
    }
}

/// Makes a busy task yield now and then. Once the time slice is used up, this returns `Pending` until the browser's
/// event loop has run.
pub(crate) fn poll_proceed(task: &mut Context<'_>) -> Poll<()> {
    let now = uptime();
    CURRENT_SLICE.with_borrow_mut(|slice| {
        let slice = slice.get_or_insert_with(|| {
            spawn_here(end_slice());
            Slice { ends: now + SLICE, turns: 0, waiting: Vec::new() }
        });
        slice.turns += 1;
        if now < slice.ends && !slice.turns.is_multiple_of(TURNS) {
            return Poll::Ready(());
        }
        if now < slice.ends {
            task.waker().wake_by_ref();
        } else if !slice.waiting.last().is_some_and(|last| last.will_wake(task.waker())) {
            slice.waiting.push(task.waker().clone());
        }
        Poll::Pending
    })
}

async fn end_slice() {
    TimeoutFuture::new(0).await;
    let waiting = CURRENT_SLICE.take().map(|slice| slice.waiting).unwrap_or_default();
    // The task that used up the slice is woken last, or it could use up every slice and starve the others.
    waiting.iter().skip(1).chain(waiting.first()).for_each(Waker::wake_by_ref);
}
