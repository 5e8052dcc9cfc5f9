//! Where an inline actor's future is parked. Whoever takes it out of the lock polls it, so only one thread does at a time.

use alloc::sync::Arc;
use alloc::task::Wake;
use core::mem;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use super::loan::{Loan, take_offer};
use super::work::{Polled, Work, abandon, discard, work};
use crate::platform::{Spawner, SpinLock, SpinLockGuard};
use crate::wakeups::register;

pub(super) struct InlineTask {
    state: SpinLock<State>,
    spawner: Spawner,
}

#[derive(Default)]
struct State {
    /// It is `None` while the future is being polled, and after its end.
    work: Option<Work>,
    /// Whether the driver owes the future a poll.
    is_woken: bool,
    has_driver: bool,
    /// Whether the future has ended, or the executor has dropped the driver.
    has_ended: bool,
    /// The driver's waker, until the driver is woken.
    driver: Option<Waker>,
}

impl InlineTask {
    /// Returns a task whose future is taken out, and that future.
    fn new(spawner: Spawner, future: impl Future<Output = ()> + Send + 'static) -> (Arc<Self>, Work) {
        let task = Arc::new(Self { state: SpinLock::new(State::default()), spawner });
        let work = work(future, Waker::from(task.clone()));
        (task, work)
    }

    pub fn start_here(spawner: Spawner, future: impl Future<Output = ()> + Send + 'static) {
        let (task, mut work) = Self::new(spawner, future);
        let polled = if Loan::is_possible() { work.as_mut().poll_on_loan() } else { Polled::Waiting };
        task.park(work, polled);
    }

    pub fn start_in_task(spawner: Spawner, future: impl Future<Output = ()> + Send + 'static) {
        let (task, work) = Self::new(spawner, future);
        task.park(work, Polled::Waiting);
    }

    /// Takes the future back after a poll.
    #[inline]
    fn park(self: &Arc<Self>, work: Work, polled: Polled) {
        let mut state = self.state.lock();
        if polled == Polled::Ended || state.has_ended {
            state.has_ended = true;
            let driver = state.driver.take();
            drop(state);
            discard(work);
            return driver.into_iter().for_each(Waker::wake);
        }
        state.work = Some(work);
        // An actor that waits in its own code needs a driver, or it would outlive the executor with its askers waiting.
        if state.is_woken || (polled == Polled::Waiting && !state.has_driver) {
            self.call_driver(state);
        }
    }

    /// Has the driver poll the future, which must be parked.
    fn call_driver(self: &Arc<Self>, mut state: SpinLockGuard<'_, State>) {
        state.is_woken = true;
        let (had_driver, driver) = (mem::replace(&mut state.has_driver, true), state.driver.take());
        drop(state);
        if had_driver { driver.into_iter().for_each(Waker::wake) } else { self.spawner.spawn(Driver(self.clone())) }
    }

    /// Polls the future on this thread if it is parked and `is_lent`, and otherwise sees to it that the driver will.
    #[inline]
    fn resume(self: &Arc<Self>, is_lent: bool) {
        let mut state = self.state.lock();
        if state.is_woken || state.work.is_none() {
            state.is_woken = true;
        } else if let Some(mut work) = state.work.take_if(|_| is_lent) {
            drop(state);
            let polled = if work.spend_budget() { work.as_mut().poll_on_loan() } else { Polled::Idle };
            self.park(work, polled);
        } else {
            self.call_driver(state);
        }
    }
}

impl Wake for InlineTask {
    fn wake(self: Arc<Self>) {
        // On another runtime, the actor's timers and sockets would belong to that one, and end with it.
        self.resume(take_offer(Arc::as_ptr(&self).cast()) && Loan::is_possible() && self.spawner.is_current());
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.resume(false);
    }
}

/// The executor's task, which polls the future after each ordinary wake. It lasts as long as the future, so that a
/// stream of tells allocates nothing.
struct Driver(Arc<InlineTask>);

impl Future for Driver {
    type Output = ();

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<()> {
        let _replaced;
        let mut state = self.0.state.lock();
        if state.has_ended {
            return Poll::Ready(());
        }
        _replaced = register(&mut state.driver, task.waker());
        if state.is_woken
            && let Some(mut work) = state.work.take()
        {
            state.is_woken = false;
            drop(state);
            let polled = work.as_mut().poll_in_task();
            self.0.park(work, polled);
        }
        Poll::Pending
    }
}

impl Drop for Driver {
    /// Drops the future too, as the executor would. If a caller is polling it, `park` drops it.
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.has_ended = true;
        let (_waker, work) = (state.driver.take(), state.work.take());
        drop(state);
        work.into_iter().for_each(abandon);
    }
}
