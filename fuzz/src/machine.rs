//! A clock, random numbers and an order of tasks that are the same in every run, so that an input which has failed
//! fails again. Tokio alone would not do, since its channels wake their receivers in a random order.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::{Context, Wake};
use std::time::Duration;

use bombay::__private::platform::{BoxFuture, Machine, Mutex, on_machine};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::HOUR;

struct Repeatable {
    started: Instant,
    draws: AtomicU64,
    tasks: Mutex<VecDeque<Task>>,
    any_woken: Arc<Notify>,
}

type Task = (BoxFuture<'static, ()>, Arc<Woken>);

struct Woken(AtomicBool, Arc<Notify>);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
        self.1.notify_one();
    }
}

impl Machine for Repeatable {
    fn spawn(self: Arc<Self>, task: BoxFuture<'static, ()>) {
        self.tasks.lock().push_back((task, Arc::new(Woken(true.into(), self.any_woken.clone()))));
        self.any_woken.notify_one();
    }

    fn unix_time(&self) -> Duration {
        Duration::from_secs(1_900_000_000) + self.started.elapsed()
    }

    fn random_u64(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(self.draws.fetch_add(1, Relaxed))
    }
}

impl Repeatable {
    fn take(&self, is_wanted: fn(&Task) -> bool) -> Option<Task> {
        let mut tasks = self.tasks.lock();
        tasks.iter().position(is_wanted).and_then(|index| tasks.remove(index))
    }

    async fn poll_tasks(self: Arc<Self>) {
        loop {
            while let Some((mut task, woken)) = self.take(|(_, woken)| woken.0.swap(false, Relaxed)) {
                if task.as_mut().poll(&mut Context::from_waker(&woken.clone().into())).is_pending() {
                    self.tasks.lock().push_back((task, woken));
                }
                tokio::task::coop::consume_budget().await;
            }
            self.any_woken.notified().await;
        }
    }
}

/// On a paused clock, so a wait for something that never comes is found at once.
pub fn run<T>(work: impl Future<Output = T>) -> T {
    run_from(0, work)
}

/// The same with other random numbers, so that a new id is not one that the sound store has already.
pub fn run_from<T>(first_draw: u64, work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let runtime = runtime.expect("a runtime");
    let _entered = runtime.enter();
    let (tasks, any_woken) = Default::default();
    let machine = Arc::new(Repeatable { started: Instant::now(), draws: first_draw.into(), tasks, any_woken });
    runtime.spawn(machine.clone().poll_tasks());
    on_machine(machine.clone(), || {
        let output = runtime.block_on(tokio::time::timeout(HOUR, work)).expect("it hangs");
        // A task that is dropped may spawn another.
        while machine.take(|_| true).is_some() {}
        output
    })
}
