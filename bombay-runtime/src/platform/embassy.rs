//! Runs each task as a real Embassy task, so that a handler can await Embassy's timers and drivers.
//!
//! Embassy's task storage must live for ever. It is leaked, and used again by the next task, so it grows
//! only to the most tasks that were ever alive at once.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::hash::BuildHasher;
use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};
use core::time::Duration;

use embassy_executor::SendSpawner;
use embassy_executor::raw::{AvailableTask, TaskStorage};
use embassy_sync::blocking_mutex::ThreadModeMutex;
use embassy_time_driver::TICK_HZ;

use super::{BoxFuture, Hashing, Host, install, unique_number};

const NANOS_PER_SECOND: u128 = 1_000_000_000;

type Storage = &'static TaskStorage<Task>;

static FREE_STORAGE: ThreadModeMutex<RefCell<Vec<Storage>>> = ThreadModeMutex::new(RefCell::new(Vec::new()));

/// A future that need not be `Send`, in a form that a `SendSpawner` takes. This is safe because the mutex panics if it
/// is used from an interrupt, so the future never leaves thread mode.
struct Task {
    future: ThreadModeMutex<RefCell<Option<BoxFuture<'static, ()>>>>,
    storage: Storage,
}

impl Future for Task {
    type Output = ();

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<()> {
        let mut future = self.future.borrow().borrow_mut();
        if let Some(future) = future.as_mut() {
            ready!(future.as_mut().poll(task));
        }
        // Drop the future before listing its storage as free: the drop may spawn a task, which cannot use this storage
        // yet.
        *future = None;
        FREE_STORAGE.borrow().borrow_mut().push(self.storage);
        Poll::Ready(())
    }
}

struct Embassy(SendSpawner);

impl Host for Embassy {
    fn spawn(&self, future: BoxFuture<'static, ()>) {
        let (storage, claim) = loop {
            let storage =
                FREE_STORAGE.borrow().borrow_mut().pop().unwrap_or_else(|| Box::leak(Box::new(TaskStorage::new())));
            if let Some(claim) = AvailableTask::claim(storage) {
                break (storage, claim);
            }
        };
        self.0.spawn(claim.initialize(|| Task { future: ThreadModeMutex::new(RefCell::new(Some(future))), storage }));
    }

    fn uptime(&self) -> Duration {
        let ticks = embassy_time_driver::now();
        Duration::from_secs(ticks / TICK_HZ) + Duration::from_secs(ticks % TICK_HZ) / TICK_HZ as u32
    }

    fn wake_at(&self, due: Duration, waker: &Waker) {
        let ticks = due.as_nanos().saturating_mul(TICK_HZ.into()).div_ceil(NANOS_PER_SECOND);
        // A deadline too far off for a `u64` becomes `u64::MAX`, which Embassy reads as "no timer".
        embassy_time_driver::schedule_wake(u64::try_from(ticks).unwrap_or(u64::MAX), waker);
    }

    /// The board has no calendar clock, so the time counts from its reset.
    fn unix_time(&self) -> Duration {
        self.uptime()
    }

    fn random_u64(&self) -> u64 {
        Hashing::default().hash_one((unique_number(), embassy_time_driver::now()))
    }
}

pub(super) async fn enter<F: Future>(main: F) -> F::Output {
    static HOST: spin::Once<Embassy> = spin::Once::new();
    let spawner = SendSpawner::for_current_executor().await;
    // Locking a `ThreadModeMutex` panics in an interrupt. So calling `run` on an interrupt executor fails here, and not
    // at some later spawn.
    FREE_STORAGE.lock(|_| install(HOST.call_once(|| Embassy(spawner))));
    main.await
}
