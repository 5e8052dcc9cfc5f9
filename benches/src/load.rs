//! Runtimes, and the ways in which load is put on a subject.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use tokio::runtime::{Builder, Handle};

const WORKERS: usize = 2;
/// Latencies are taken for at least this long, and from at least `LATENCY_CALLS` calls.
const LATENCY_PERIOD: Duration = Duration::from_millis(750);
const LATENCY_CALLS: u32 = 10_000;

/// Work that can run as a task.
pub trait Task<T>: Future<Output = Result<T>> + Send + 'static {}
impl<T, F: Future<Output = Result<T>> + Send + 'static> Task<T> for F {}

pub fn one_thread<T: Send + 'static>(work: impl Task<T>) -> Result<T> {
    run(&mut Builder::new_current_thread(), work)
}

pub fn two_workers<T: Send + 'static>(work: impl Task<T>) -> Result<T> {
    run(Builder::new_multi_thread().worker_threads(WORKERS), work)
}

// As a task, because each wake of the future in `block_on` costs a turn of the I/O driver or a thread switch.
fn run<T: Send + 'static>(builder: &mut Builder, work: impl Task<T>) -> Result<T> {
    let runtime = builder.enable_all().build()?;
    runtime.block_on(runtime.spawn(work))?
}

pub fn nanos_each(start: Instant, operations: u64) -> f64 {
    start.elapsed().as_nanos() as f64 / operations as f64
}

/// Something that answers calls. Each caller has a number.
pub trait Service: Send + Sync + 'static {
    fn call(&self, caller: u64) -> impl Future<Output = Result<()>> + Send;
}

/// Nanoseconds for each call, when every caller makes its next as soon as it has an answer.
pub async fn saturate(service: &Arc<impl Service>, callers: u64, calls_each: u64) -> Result<f64> {
    saturate_while(service, callers, move |calls, _| calls < calls_each).await
}

/// As [`saturate`], for a `period`.
pub async fn saturate_for(service: &Arc<impl Service>, callers: u64, period: Duration) -> Result<f64> {
    saturate_while(service, callers, move |_, start| start.elapsed() < period).await
}

/// `goes_on` is given how many calls one caller has made, and when all began.
async fn saturate_while(
    service: &Arc<impl Service>,
    callers: u64,
    goes_on: impl Fn(u64, Instant) -> bool + Copy + Send + 'static,
) -> Result<f64> {
    let start = Instant::now();
    let tasks = (0..callers).map(|caller| {
        let service = service.clone();
        tokio::spawn(async move {
            let mut calls = 0;
            while goes_on(calls, start) {
                service.call(caller).await?;
                calls += 1;
            }
            anyhow::Ok(calls)
        })
    });
    let calls = try_join_all(tasks).await?.into_iter().sum::<Result<u64>>()?;
    Ok(nanos_each(start, calls))
}

/// The median and the 99th percentile of the latency, at half the rate at which a call takes `nanos`.
pub async fn at_half_load(service: &Arc<impl Service>, callers: u64, nanos: f64) -> Result<[f64; 2]> {
    latency(service, callers, Duration::from_nanos(2 * nanos as u64)).await
}

/// The median and the 99th percentile of the latency, with one call in each `gap`.
///
/// Calls start on a fixed schedule and are timed from it, so a stall counts against every call that it delays.
pub async fn latency(service: &Arc<impl Service>, callers: u64, gap: Duration) -> Result<[f64; 2]> {
    let (service, runtime) = (service.clone(), Handle::current());
    // A thread keeps the schedule, because tokio's timers tick once a millisecond.
    let tasks = tokio::task::spawn_blocking(move || {
        let start = Instant::now();
        let call = |number: u32| {
            let (service, due) = (service.clone(), start + gap * number);
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            runtime.spawn(async move { service.call(u64::from(number) % callers).await.map(|()| due.elapsed()) })
        };
        (0..LATENCY_CALLS.max(LATENCY_PERIOD.div_duration_f64(gap) as u32)).map(call).collect::<Vec<_>>()
    });
    let mut latencies = try_join_all(tasks.await?).await?.into_iter().collect::<Result<Vec<_>>>()?;
    latencies.sort_unstable();
    Ok([50, 99].map(|percent| latencies[latencies.len() * percent / 100].as_nanos() as f64))
}
