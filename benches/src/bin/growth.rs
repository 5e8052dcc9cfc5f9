//! What a long stream costs to load, and what pending deadlines cost in memory, on the embedded store.

use std::time::{Duration, Instant};

use bombay::testing::TestClock;
use bombay::{Due, EntityOptions, Intents, Options, Recorded, Timestamp};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

const DAY: Duration = Duration::from_hours(24);
const ROUNDS: usize = 15;

#[derive(Serialize, Deserialize)]
struct Tick;

struct Count;

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum Ticked {
    Once,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Counter(u64);

#[bombay::aggregate(name = "counter", id = u64, event = Ticked, always_exists, snapshot = 1)]
impl Counter {
    #[command]
    fn tick(&self, _: Tick) -> Ticked {
        Ticked::Once
    }

    #[query]
    fn count(&self, _: Count) -> u64 {
        self.0
    }

    #[apply]
    fn apply(&mut self, _: &Ticked) {
        self.0 += 1;
    }
}

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum Waited {
    Until(Timestamp),
}

#[derive(Debug, Default)]
struct Wait;

#[bombay::saga(name = "wait", key = u64, event = Waited)]
impl Wait {
    #[on(Counter)]
    fn ticked(&self, recorded: &Recorded<Counter>) -> Waited {
        Waited::Until(recorded.time() + DAY)
    }

    #[deadline]
    fn over(&self, _: &Due<Tick>) -> Option<Waited> {
        None
    }

    #[intent]
    fn intent(&self, _: &u64, &Waited::Until(time): &Waited, next: &mut Intents<Self>) {
        next.set_deadline(time, Tick);
    }
}

#[bombay::command_bus(routes(Counter: [Tick]), queries(Counter: [Count]))]
struct Counters;

#[bombay::command_bus(routes(Counter: [Tick]), sagas(Wait))]
struct Waiting;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    long_stream().await?;
    pending_deadlines().await
}

/// Both streams are in one store, and each has the same 50 events after its last snapshot.
async fn long_stream() -> anyhow::Result<()> {
    const LENGTHS: [u64; 2] = [1_000, 1_100_000];
    let directory = tempfile::tempdir()?;
    for (ticks, every) in [(LENGTHS.map(|length| length - 51), 100), ([1; 2], 1), ([50; 2], 100)] {
        let bus = Counters::open(Options::new(directory.path()).snapshot_every(every)).await?;
        for (id, ticks) in LENGTHS.into_iter().zip(ticks) {
            stream::iter(0..ticks)
                .map(|_| bus.ask(&id, Tick).into_future())
                .buffered(64)
                .try_for_each(async |_| Ok(()))
                .await?;
        }
        bus.settle().await?;
        bus.shutdown().await?;
    }
    let mut loads = [Vec::new(), Vec::new()];
    for round in 0..2 * ROUNDS {
        let (bus, id) = (Counters::open(Options::new(directory.path()).read_only()).await?, LENGTHS[round % 2]);
        let start = Instant::now();
        anyhow::ensure!(bus.query(&id, Count).await? == id);
        loads[round % 2].push(start.elapsed());
        bus.shutdown().await?;
    }
    let [short, long] = loads.map(|mut times| *times.select_nth_unstable(ROUNDS / 2).1);
    println!("load of 1,000 events: {short:?}; of 1,100,000: {long:?}; ratio {:.2}", long.div_duration_f64(short));
    Ok(())
}

async fn pending_deadlines() -> anyhow::Result<()> {
    let (directory, clock) = (tempfile::tempdir()?, TestClock::default());
    let options = Options::new(directory.path()).clock(&clock).entities(EntityOptions::default().max_live(1_024));
    let bus = Waiting::open(options).await?;
    for pending in (200_000..=1_000_000).step_by(200_000) {
        let asks = stream::iter(pending - 200_000..pending).map(|id| bus.ask(&id, Tick).into_future());
        asks.buffer_unordered(512).try_for_each(async |_| Ok(())).await?;
        bus.settle().await?;
        println!(
            "{pending} deadlines pending: {:.0} MiB of heap, {:.0} at most",
            HEAP.current_usage_as_mb(),
            HEAP.peak_usage_as_mb()
        );
    }
    let start = Instant::now();
    clock.run_for(&bus, DAY).await?;
    println!("all fired in {:.0?}: {:.0} MiB of heap at most", start.elapsed(), HEAP.peak_usage_as_mb());
    Ok(bus.shutdown().await?)
}
