//! The actor loop on a deterministic executor, with neither tokio nor `std` in the runtime. `.ci/tiers` runs it.

#![cfg(not(any(feature = "single-thread", feature = "multi-thread", bombay_loom)))]

extern crate bombay_runtime as bombay;

use std::cell::RefCell;
use std::future::ready;
use std::rc::Rc;
use std::task::{self, Waker};
use std::time::Duration;

use bombay::platform::{self, BoxFuture, Host};
use bombay::{Actor, BoxError, Context, Supervision, Supervisor};
use bombay_macros::Msg;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

#[derive(Default)]
struct World {
    spawned: Vec<BoxFuture<'static, ()>>,
    now: Duration,
    timers: Vec<(Duration, Waker)>,
    rng: Option<fastrand::Rng>,
}

thread_local!(static WORLD: RefCell<World> = RefCell::default());

struct Simulation;

impl Host for Simulation {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        WORLD.with_borrow_mut(|world| world.spawned.push(task));
    }

    fn uptime(&self) -> Duration {
        WORLD.with_borrow(|world| world.now)
    }

    fn wake_at(&self, due: Duration, waker: &Waker) {
        WORLD.with_borrow_mut(|world| world.timers.push((due, waker.clone())));
    }

    fn unix_time(&self) -> Duration {
        self.uptime()
    }

    fn random_u64(&self) -> u64 {
        WORLD.with_borrow_mut(|world| world.rng.as_mut().unwrap().u64(..))
    }
}

/// Runs every task to its end. The clock jumps to the next timer once a thousand polls have started nothing.
fn simulate(seed: u64, main: impl Future<Output = ()> + 'static) {
    platform::install(&Simulation);
    WORLD.set(World { rng: Some(fastrand::Rng::with_seed(seed)), ..World::default() });
    platform::spawn(main);
    let mut tasks = FuturesUnordered::new();
    loop {
        for _ in 0..1_000 {
            tasks.extend(WORLD.with_borrow_mut(|world| std::mem::take(&mut world.spawned)));
            let _ = tasks.poll_next_unpin(&mut task::Context::from_waker(Waker::noop()));
        }
        if tasks.is_empty() {
            return;
        }
        WORLD.with_borrow_mut(|World { now, timers, .. }| {
            *now = timers.iter().map(|(due, _)| *due).min().expect("the tasks wait for ever");
            timers.extract_if(.., |(due, _)| due <= now).for_each(|(_, waker)| waker.wake());
        });
    }
}

/// An actor that fails an hour after each start.
struct Fragile;

#[derive(Msg)]
enum Worn {
    Out,
}

impl Actor for Fragile {
    type Msg = Worn;
    type Error = BoxError;

    async fn on_start(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
        cx.after(HOUR, Worn::Out);
        Ok(())
    }

    async fn handle(&mut self, _: Worn, _: &mut Context<Self>) -> Result<(), BoxError> {
        Err("worn out".into())
    }
}

const HOUR: Duration = Duration::from_secs(3_600);

fn times_of_starts(seed: u64) -> Vec<Duration> {
    let starts = Rc::new(RefCell::new(Vec::new()));
    let noted = starts.clone();
    simulate(seed, async move {
        let supervisor = Supervisor::new(Supervision::one_for_one().budget(3, 100 * HOUR).backoff(HOUR, HOUR));
        supervisor.spawn(move || {
            noted.borrow_mut().push(Simulation.uptime());
            ready(Ok(Fragile))
        });
        supervisor.stopped().await;
    });
    starts.take()
}

#[test]
fn m08_a_deterministic_executor_runs_timers_and_restarts_the_same_way_for_the_same_seed() {
    let starts = times_of_starts(1);
    assert_eq!(starts.len(), 4);
    assert!(starts.windows(2).all(|pair| (HOUR * 3 / 2..=HOUR * 2).contains(&(pair[1] - pair[0]))), "{starts:?}");
    assert_eq!(times_of_starts(1), starts);
    assert_ne!(times_of_starts(2), starts);
}
