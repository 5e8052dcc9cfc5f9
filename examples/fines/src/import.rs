//! Plays a log through the bus, day by day, on a virtual clock.

use std::fmt::{self, Display};
use std::path::Path;

use anyhow::Context;
use bombay::testing::TestClock;
use bombay::wiring::HandledBy;
use bombay::{CommandError, EntityOptions, Error, Options, Store, Stored, Timestamp};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};

use crate::domain::Office;
use crate::domain::calendar::start_of;
use crate::domain::fine::{Appeal, Collect, Fine, Issue, Notify, Pay, Post};
use crate::log::{self, Activity, Row};

/// Fines whose rows are on their way at once, and so share syncs.
const IN_FLIGHT: usize = 512;
/// Most fines are not heard of again for months, so few are worth keeping in memory.
const LIVE_FINES: usize = 4_096;

#[derive(Default)]
pub struct Summary {
    stored: usize,
    repeated: usize,
    skipped: usize,
    /// Each with its line.
    refused: Vec<(u64, String)>,
}

enum Outcome {
    Stored,
    Repeated,
    Skipped,
    Refused(String),
}

/// `file` is called once the store has opened, so that a wrong directory is reported at once.
pub async fn import(file: impl FnOnce() -> anyhow::Result<Vec<Row>>, store: Store) -> anyhow::Result<Summary> {
    // Before every date, so that a deadline left by an earlier import still fires on its own day.
    let clock = TestClock::at(Timestamp::UNIX_EPOCH - std::time::Duration::from_hours(24 * 366 * 71));
    let entities = EntityOptions::default().max_live(LIVE_FINES);
    let office = Office::open(Options::new(store).clock(&clock).entities(entities)).await?;
    let playing = async {
        // As a task, the import runs on the same threads as the bus, so no answer has to wake another thread.
        let (office, rows) = (office.clone(), file()?);
        tokio::spawn(async move { play(&office, &clock, &rows).await }).await?
    };
    let summary = playing.await;
    office.shutdown().await?;
    summary
}

pub fn read(path: &Path) -> anyhow::Result<Vec<Row>> {
    let cannot = || format!("cannot import {}", path.display());
    log::read(&std::fs::read(path).with_context(cannot)?).with_context(cannot)
}

async fn play(office: &Office, clock: &TestClock, rows: &[Row]) -> anyhow::Result<Summary> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} rows, {eta} left")?;
    let progress = ProgressBar::new(rows.len() as u64).with_style(style);
    let mut summary = Summary::default();
    for day in rows.chunk_by(|a, b| a.on == b.on) {
        clock.run_until(office, start_of(day[0].on)).await?;
        let fines: Vec<_> = day.chunk_by(|a, b| a.fine == b.fine).map(|rows| send_in_order(office, rows)).collect();
        let mut sending = stream::iter(fines).buffer_unordered(IN_FLIGHT);
        while let Some(outcomes) = sending.try_next().await? {
            outcomes.into_iter().for_each(|(row, outcome)| summary.count(row, outcome));
        }
        progress.set_message(day[0].on.to_string());
        progress.inc(day.len() as u64);
    }
    office.settle().await?;
    progress.finish_and_clear();
    summary.refused.sort();
    Ok(summary)
}

async fn send_in_order<'a>(office: &Office, rows: &'a [Row]) -> anyhow::Result<Vec<(&'a Row, Outcome)>> {
    let mut outcomes = Vec::new();
    for row @ &Row { on, .. } in rows {
        let outcome = match row.activity {
            Activity::Issue(amount) => send(office, row, Issue { on, amount }).await?,
            Activity::Post(expense) => send(office, row, Post { on, expense }).await?,
            Activity::Notify => send(office, row, Notify { on }).await?,
            Activity::Pay(amount) => send(office, row, Pay { on, amount }).await?,
            Activity::Collect => send(office, row, Collect { on }).await?,
            Activity::Appeal(stage) => send(office, row, Appeal { on, stage }).await?,
            Activity::Penalty => Outcome::Skipped,
        };
        outcomes.push((row, outcome));
    }
    Ok(outcomes)
}

/// A command id counts for one fine only, so `seq` makes it the pair of `case_id` and `seq`.
async fn send<C>(office: &Office, row: &Row, command: C) -> anyhow::Result<Outcome>
where
    C: HandledBy<Office, Target = Fine> + Stored + Send + Sync,
{
    match office.ask(&row.fine, command).id(row.seq.to_string()).await {
        Ok(receipt) if receipt.is_repeat() => Ok(Outcome::Repeated),
        Ok(_) => Ok(Outcome::Stored),
        Err(CommandError::Refused(bombay::Reason::NotFound)) => Ok(Outcome::Refused("there is no such fine".into())),
        Err(CommandError::Refused(bombay::Reason::KeyReused)) => Ok(Outcome::Refused("the fine exists already".into())),
        Err(CommandError::Refused(reason)) => Ok(Outcome::Refused(reason.to_string())),
        Err(CommandError::NotSent { cause: Error::IdReused(_), .. }) => {
            Ok(Outcome::Refused("an earlier import had a different row with this case_id and seq".into()))
        }
        Err(error) => {
            Err(error).with_context(|| format!("the import stopped at line {}; run it again to go on", row.line))
        }
    }
}

impl Summary {
    fn count(&mut self, row: &Row, outcome: Outcome) {
        match outcome {
            Outcome::Stored => self.stored += 1,
            Outcome::Repeated => self.repeated += 1,
            Outcome::Skipped => self.skipped += 1,
            Outcome::Refused(why) => {
                self.refused.push((row.line, format!("fine {}: {why}", row.fine.0.escape_debug())))
            }
        }
    }
}

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { stored, repeated, skipped, refused } = self;
        writeln!(
            f,
            "{stored} rows stored, {repeated} stored before, {skipped} penalty rows skipped, {} refused",
            refused.len()
        )?;
        refused.iter().try_for_each(|(line, why)| writeln!(f, "refused line {line}, {why}"))
    }
}
