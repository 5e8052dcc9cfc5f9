//! One counter on each actor runtime, and the workloads that they share.

mod actix;
mod bombay;
mod kameo;
mod mpsc;
mod ractor;
mod xtra;

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use tokio::task::JoinHandle;

pub use self::actix::Actix;
pub use self::bombay::{Bombay, Fat, Inline, Supervised};
pub use self::kameo::Kameo;
pub use self::mpsc::Mpsc;
pub use self::ractor::Ractor;
pub use self::xtra::Xtra;
use crate::cases::Figures;
use crate::load::{self, Task, nanos_each};

const CAPACITY: usize = 64;
const PRODUCERS: u64 = 4;

/// The 16 bytes that are told.
pub type Pair = [u64; 2];

/// The address of an actor that sums what it is told.
pub trait Counter: Clone + Send + Sync + 'static {
    fn start() -> impl Future<Output = Result<Self>> + Send;

    /// Waits for room, and not for the handler.
    fn add(&self, pair: Pair) -> impl Future<Output = Result<()>> + Send;

    fn sum(&self) -> impl Future<Output = Result<u64>> + Send;

    /// Returns once the actor has ended.
    fn finish(self) -> impl Future<Output = Result<()>> + Send;

    fn on_one_thread<T: Send + 'static>(work: impl Task<T>) -> Result<T> {
        load::one_thread(work)
    }

    fn spawn_task(work: impl Task<()>) -> JoinHandle<Result<()>> {
        tokio::spawn(work)
    }
}

pub async fn tell_many(counter: &impl Counter, count: u64) -> Result<()> {
    for _ in 0..count {
        counter.add(black_box([1, 0])).await?;
    }
    Ok(())
}

pub async fn ask_many(counter: &impl Counter, count: u64) -> Result<()> {
    for _ in 0..count {
        black_box(counter.sum().await?);
    }
    Ok(())
}

/// Nanoseconds for each message, until the last has been handled.
pub async fn time_tells<C: Counter>(producers: u64, count: u64) -> Result<f64> {
    let counter = C::start().await?;
    let start = Instant::now();
    let tasks = (0..producers).map(|_| {
        let counter = counter.clone();
        C::spawn_task(async move { tell_many(&counter, count).await })
    });
    try_join_all(tasks).await?.into_iter().collect::<Result<()>>()?;
    // In xtra, the question may overtake what is queued.
    for _ in 0..=CAPACITY {
        if counter.sum().await? == producers * count {
            return Ok(nanos_each(start, producers * count));
        }
    }
    bail!("messages were lost")
}

pub async fn time_asks<C: Counter>(count: u64) -> Result<f64> {
    let counter = C::start().await?;
    let start = Instant::now();
    ask_many(&counter, count).await?;
    Ok(nanos_each(start, count))
}

/// Nanoseconds for each ask, when `PRODUCERS` tasks share `actors` actors.
async fn time_shared_asks<C: Counter>(actors: usize, count: u64) -> Result<f64> {
    let counters = try_join_all((0..actors).map(|_| C::start())).await?;
    let start = Instant::now();
    let tasks = counters.iter().cycle().take(PRODUCERS as usize).map(|counter| {
        let counter = counter.clone();
        C::spawn_task(async move { ask_many(&counter, count).await })
    });
    try_join_all(tasks).await?.into_iter().collect::<Result<()>>()?;
    Ok(nanos_each(start, PRODUCERS * count))
}

pub async fn time_spawns<C: Counter>(count: u64) -> Result<f64> {
    let start = Instant::now();
    for _ in 0..count {
        C::start().await?.finish().await?;
    }
    Ok(nanos_each(start, count))
}

/// Runs `measure` for a tenth of `count` to warm up, and then in full.
async fn warmed<F: Task<f64>>(workload: &'static str, count: u64, measure: impl Fn(u64) -> F) -> Result<Figures> {
    measure(count / 10).await?;
    Ok(vec![(workload, measure(count).await?)])
}

pub fn tell<C: Counter>() -> Result<Figures> {
    C::on_one_thread(warmed("tell", 1_000_000, |count| time_tells::<C>(1, count)))
}

pub fn tell_threads<C: Counter>() -> Result<Figures> {
    load::two_workers(warmed("tell_threads", 200_000, |count| time_tells::<C>(PRODUCERS, count)))
}

pub fn ask<C: Counter>() -> Result<Figures> {
    C::on_one_thread(warmed("ask", 400_000, time_asks::<C>))
}

pub fn ask_threads<C: Counter>() -> Result<Figures> {
    load::two_workers(async {
        let shared = warmed("ask_threads", 50_000, |count| time_shared_asks::<C>(1, count)).await?;
        let apart = warmed("ask_pairs", 100_000, |count| time_shared_asks::<C>(PRODUCERS as usize, count)).await?;
        Ok([shared, apart].concat())
    })
}

pub fn spawn<C: Counter>() -> Result<Figures> {
    C::on_one_thread(warmed("spawn", 30_000, time_spawns::<C>))
}

pub fn fat_actor<C: Counter>() -> Result<Figures> {
    C::on_one_thread(warmed("fat_actor", 1_000_000, |count| time_tells::<C>(1, count)))
}
