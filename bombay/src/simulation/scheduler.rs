//! Polls the tasks that are ready, in an order drawn from the seed.
//!
//! The whole scheduler is one future on a tokio runtime whose clock is paused. When no task is ready, tokio moves that
//! clock to the next timer.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use bombay_runtime::platform::{BoxFuture, Mutex};
use futures_util::future::LocalBoxFuture;

use super::world::{Violation, World};

/// If there are this many polls while no time passes, the run fails as a busy loop.
const MAX_POLLS: u32 = 5_000_000;
/// The number of the first spawned task. Lower numbers belong to the root futures that are passed to `run`.
const FIRST_TASK: usize = 64;

#[derive(Default)]
pub(super) struct Scheduler {
    tasks: Mutex<BTreeMap<usize, (BoxFuture<'static, ()>, Waker)>>,
    spawned: AtomicUsize,
    ready: Arc<Mutex<Ready>>,
}

/// The tasks that are ready to be polled. They are kept sorted, so that the choice of the next task depends only on the
/// seed, and not on the order in which they were woken.
#[derive(Default)]
struct Ready {
    tasks: BTreeSet<usize>,
    runtime: Option<Waker>,
}

struct TaskWaker {
    task: usize,
    ready: Arc<Mutex<Ready>>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        let mut ready = self.ready.lock();
        ready.tasks.insert(self.task);
        ready.runtime.take().into_iter().for_each(Waker::wake);
    }
}

impl Scheduler {
    pub(super) fn spawn(&self, future: BoxFuture<'static, ()>) {
        let task = FIRST_TASK + self.spawned.fetch_add(1, Relaxed);
        self.tasks.lock().insert(task, (future, self.ready_waker(task)));
    }

    fn ready_waker(&self, task: usize) -> Waker {
        let waker = Waker::from(Arc::new(TaskWaker { task, ready: self.ready.clone() }));
        waker.wake_by_ref();
        waker
    }

    /// Polls `roots` and all spawned tasks, until one of `roots` completes or the run has a violation.
    pub(super) async fn run(&self, world: &World, mut roots: Vec<LocalBoxFuture<'_, ()>>) {
        let wakers: Vec<Waker> = (0..roots.len()).map(|task| self.ready_waker(task)).collect();
        let (mut moment, mut polls) = (world.uptime(), 0);
        poll_fn(|runtime| {
            if std::mem::replace(&mut moment, world.uptime()) != moment {
                polls = 0;
            }
            while !world.has_failed() {
                let Some(task) = self.pick(world, runtime.waker()) else { return Poll::Pending };
                if let Some(root) = roots.get_mut(task) {
                    if root.as_mut().poll(&mut Context::from_waker(&wakers[task])).is_ready() {
                        break;
                    }
                } else {
                    self.poll(task);
                }
                polls += 1;
                if polls > MAX_POLLS {
                    world.fail(Violation::new("tasks keep each other busy, and no time passes"));
                }
            }
            Poll::Ready(())
        })
        .await;
    }

    fn pick(&self, world: &World, runtime: &Waker) -> Option<usize> {
        let mut ready = self.ready.lock();
        if ready.tasks.is_empty() {
            ready.runtime = Some(runtime.clone());
            return None;
        }
        let task = *ready.tasks.iter().nth(world.draw(|rng| rng.usize(..ready.tasks.len())))?;
        ready.tasks.take(&task)
    }

    fn poll(&self, task: usize) {
        let Some((mut future, waker)) = self.tasks.lock().remove(&task) else { return };
        if future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
            self.tasks.lock().insert(task, (future, waker));
        }
    }

    /// Drops all tasks, to break the reference cycle between them and the world. They are dropped one at a time outside
    /// the lock, because dropping one may spawn another.
    pub(super) fn clear(&self) {
        let take = || self.tasks.lock().pop_first();
        while take().is_some() {}
    }
}
