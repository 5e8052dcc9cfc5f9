//! Replays a log through the bus, day by day.

use anyhow::Context;
use bombay::{EntityOptions, Options, PastCommand, Store, Timestamp};
use event_log::{Row, Summary, progress_bar};

use crate::domain::Office;
use crate::domain::calendar::{ROME, start_of};
use crate::domain::fine::{Appeal, Collect, FineId, Issue, Notify, Pay, Post};
use crate::log::Activity;

/// Most fines are not heard of again for months, so few are worth keeping in memory.
const LIVE_FINES: usize = 4_096;

/// `file` is called once the store has opened, so that a wrong directory is reported at once.
pub async fn import(file: impl FnOnce() -> anyhow::Result<Vec<Row<Activity>>>, store: Store) -> anyhow::Result<String> {
    let entities = EntityOptions::default().max_live(LIVE_FINES);
    let office = Office::open(Options::new(store).replay().entities(entities)).await?;
    let replaying = async {
        // As a task, the import runs on the same threads as the bus, so no answer has to wake another thread.
        let (office, rows) = (office.clone(), file()?);
        tokio::spawn(async move { replay(&office, &rows).await }).await?
    };
    let summary = replaying.await;
    office.shutdown().await?;
    summary
}

async fn replay(office: &Office, rows: &[Row<Activity>]) -> anyhow::Result<String> {
    let (mut summary, end) =
        (Summary::new("fine"), rows.last().map_or(Timestamp::MIN, |row| start_of(row.time.day(&ROME))));
    let history = progress_bar(rows.len()).wrap_iter(rows.iter()).filter_map(command);
    let replaying = office.replay().until(end).run(history, |row, outcome| summary.count(row, outcome));
    replaying.await.context("the import has stopped; run it again to go on")?;
    let penalties = rows.iter().filter(|row| row.activity == Activity::Penalty).count();
    Ok(summary.text(&format!("{penalties} penalty rows skipped")))
}

/// A command id counts for one fine only, so `seq` makes it the pair of `case_id` and `seq`.
fn command(row: &Row<Activity>) -> Option<(&Row<Activity>, PastCommand<Office>)> {
    let (fine, on, id) = (&FineId(row.case.clone()), row.time.day(&ROME), row.seq.to_string());
    let time = start_of(on);
    let past = match row.activity {
        Activity::Issue(amount) => PastCommand::new(time, id, fine, Issue { on, amount }),
        Activity::Post(expense) => PastCommand::new(time, id, fine, Post { on, expense }),
        Activity::Notify => PastCommand::new(time, id, fine, Notify { on }),
        Activity::Pay(amount) => PastCommand::new(time, id, fine, Pay { on, amount }),
        Activity::Collect => PastCommand::new(time, id, fine, Collect { on }),
        Activity::Appeal(stage) => PastCommand::new(time, id, fine, Appeal { on, stage }),
        // The saga adds the penalties.
        Activity::Penalty => return None,
    };
    Some((row, past))
}
