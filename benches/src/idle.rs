//! The CPU time of a process whose actors, aggregates and projection have nothing to do.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bombay::Options;
use tokio::time::sleep;

use crate::actors::{Counter, Supervised};
use crate::cases::Figures;
use crate::durable::{ACCOUNTS, Booked};
use crate::load::{self, saturate};

/// Long enough for the mailboxes to have freed their buffers.
const SETTLING: Duration = Duration::from_secs(3);
const PERIOD: Duration = Duration::from_secs(3);

/// Nanoseconds of CPU time in each second.
pub fn cpu() -> Result<Figures> {
    load::two_workers(async {
        let directory = tempfile::tempdir()?;
        let bank = Arc::new(Booked::open(Options::new(directory.path())).await?);
        saturate(&bank, ACCOUNTS, 1).await?;
        let mut actors = Vec::new();
        for _ in 0..10_000 {
            actors.push(Supervised::start().await?);
        }
        sleep(SETTLING).await;
        let before = cpu_nanos()?;
        sleep(PERIOD).await;
        let used = cpu_nanos()?.saturating_sub(before);
        bank.shutdown().await?;
        Ok(vec![("idle_cpu", used as f64 / PERIOD.as_secs_f64())])
    })
}

/// Linux's own count, over all threads.
fn cpu_nanos() -> Result<u64> {
    let of_thread = |thread: std::io::Result<std::fs::DirEntry>| -> Result<u64> {
        let counts = std::fs::read_to_string(thread?.path().join("schedstat"))?;
        Ok(counts.split(' ').next().context("schedstat is empty")?.parse()?)
    };
    std::fs::read_dir("/proc/self/task")?.map(of_thread).sum()
}
