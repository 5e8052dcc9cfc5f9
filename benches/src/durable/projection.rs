//! A projection with a row for each account: how fast it works off a backlog, and how fast a new version is built.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use bombay::{Options, Projection, View};

use super::domain::{Bank, Booked, Deposits, NewDeposits, Rebooked};
use super::schema::Schema;
use super::{ACCOUNTS, COMMANDS};
use crate::cases::Figures;
use crate::load::{self, nanos_each, saturate};

/// Nanoseconds for each event that the projection has yet to see. `count` reads a row's number of events.
async fn drain<P: Projection>(view: View<'_, P>, count: fn(&P) -> u64) -> Result<f64> {
    let start = Instant::now();
    let lag = view.lag().await?;
    let rows = view.caught_up().range(..).await?;
    let each = nanos_each(start, lag);
    ensure!(lag > 0, "the projection had caught up before the clock started");
    ensure!(rows.iter().map(|(_, row)| count(row)).sum::<u64>() == ACCOUNTS * (1 + COMMANDS), "events were missed");
    Ok(each)
}

async fn measure(options: impl Fn() -> Options) -> Result<[f64; 2]> {
    let booked = Arc::new(Booked::open(options()).await?);
    saturate(&booked, ACCOUNTS, 1).await?;
    booked.settle().await?;
    booked.shutdown().await?;

    let bank = Arc::new(Bank::open(options()).await?);
    saturate(&bank, ACCOUNTS, COMMANDS).await?;
    bank.shutdown().await?;

    let booked = Booked::open(options()).await?;
    let catch_up = drain(booked.view::<Deposits>(), |row| row.0).await?;
    booked.shutdown().await?;

    let rebooked = Rebooked::open(options()).await?;
    let rebuild = drain(rebooked.view::<NewDeposits>(), |row| row.0).await?;
    rebooked.shutdown().await?;
    Ok([catch_up, rebuild])
}

pub fn fjall() -> Result<Figures> {
    load::two_workers(async {
        let directory = tempfile::tempdir()?;
        let [catch_up, rebuild] = measure(|| Options::new(directory.path())).await?;
        Ok(vec![("catch_up_fjall", catch_up), ("rebuild_fjall", rebuild)])
    })
}

pub fn postgres() -> Result<Figures> {
    load::two_workers(async {
        let schema = Schema::create(1).await?;
        let [catch_up, rebuild] = measure(|| Options::new(schema.store())).await?;
        schema.remove().await?;
        Ok(vec![("catch_up_postgres", catch_up), ("rebuild_postgres", rebuild)])
    })
}
