//! Many workflows that wait, on the embedded store.

use std::time::Duration;

use anyhow::{Result, ensure};
use bombay::workflow::{Failed, Flow, Status};
use futures_util::future::try_join_all;

use crate::cases::Figures;

const MARKS: [(u64, &str); 2] = [(200_000, "heap_bytes_200000"), (1_000_000, "heap_bytes_1000000")];
const AT_ONCE: u64 = 1_000;
/// How many earlier journals are read after each group of starts. That keeps the store's cache of 32 MiB full, as it is in a
/// service. Starts alone fill it so slowly that its filling would count as growth.
const READS: u64 = 100;
/// The store's write buffers fill and empty, so the heap is averaged over this many starts up to each mark.
const AVERAGED: u64 = 100_000;

#[bombay::workflow(name = "reminder")]
async fn reminder(flow: Flow<Reminder>, _: u64, text: String) -> Result<String, Failed> {
    flow.sleep(Duration::from_hours(30 * 24)).await.map(|()| text)
}

#[bombay::command_bus(workflows(Reminder))]
struct Reminders;

/// Spreads the numbers, as an application's keys would be.
fn key(number: u64) -> u64 {
    number.wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

/// `heap` tells how many bytes the process has allocated and not freed.
pub fn heap_of_waiting_workflows(heap: impl Fn() -> usize) -> Result<Figures> {
    let directory = tempfile::tempdir()?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let (bus, mut started, mut figures) = (Reminders::open(directory.path()).await?, 0, Figures::new());
        for (mark, workload) in MARKS {
            let mut sum = 0;
            while started < mark {
                let keys = (started..started + AT_ONCE).map(key);
                try_join_all(keys.map(|key| bus.workflow::<Reminder>(&key).start("x".repeat(100)).into_future()))
                    .await?;
                bus.settle().await?;
                started += AT_ONCE;
                for read in 0..READS {
                    bus.workflow::<Reminder>(&key(key(started + read) % started)).journal().await?;
                }
                sum += if started + AVERAGED > mark { heap() } else { 0 };
            }
            figures.push((workload, sum as f64 / (AVERAGED / AT_ONCE) as f64));
        }
        ensure!(bus.workflow::<Reminder>(&0).status().await? == Status::Running, "the first workflow does not wait");
        bus.shutdown().await?;
        Ok(figures)
    })
}
