//! Stored schedules: commands that are sent at a time, once or by a cron pattern.
//!
//! A tick becomes a note in the log in the same commit that moves its schedule on, so it happens exactly once.

use bombay_runtime::platform::Shared;
use serde::{Deserialize, Serialize};

use super::BUS;
use super::record::{Body, StoredCommand, StoredIntent};
use crate::bus::stream::StreamKind;
use crate::domain::codec;
use crate::domain::key::check_id;
use crate::domain::tenant;
use crate::engine::context::EngineContext;
use crate::engine::time::cron::next_tick;
use crate::engine::time::due::{DueEntry, DueTask};
use crate::store::port::{Commit, CommitError, Table};
use crate::{Error, Timestamp};

/// How many attempts are made at changing a schedule. An attempt fails if the schedule ticks between the read and the
/// commit.
const ATTEMPTS: usize = 8;

/// When a schedule fires. The variants are the stored format, so they may not change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum When {
    Once(Timestamp),
    Cron { pattern: String, zone: String },
}

#[derive(Serialize, Deserialize)]
struct StoredSchedule {
    when: When,
    #[serde(rename = "order")]
    command: StoredCommand,
    next: Timestamp,
}

/// Stores the schedule `name`, or removes it if `new` is `None`, and returns whether there was one before.
/// The name has its tenant's prefix. `on_change` runs if the due queue may have changed.
pub(crate) async fn replace(
    context: &Shared<EngineContext>,
    name: &[u8],
    new: Option<(When, StoredCommand)>,
    on_change: impl FnOnce(),
) -> Result<bool, Error> {
    context.check_writable()?;
    check_id(tenant::bare(name))?;
    // A schedule that is found unchanged is not written again, so an earlier removal with an unknown outcome must not
    // be stored after the read below. The barrier prevents that, except for a removal that is still running or that
    // another process has given up on.
    context.barrier().await?;
    for _ in 0..ATTEMPTS {
        let incarnation = context.incarnation();
        let mut commit = Commit { incarnation: Some(incarnation), ..Commit::default() };
        let old = take(context, name, &mut commit).await?;
        if let Some(old) = &old {
            if new.as_ref().is_some_and(|(when, command)| *when == old.when && command.is_same_as(&old.command)) {
                match context.confirm(incarnation).await {
                    Err(Error::Conflict) => continue,
                    confirmed => return confirmed.map(|()| true),
                }
            }
            DueEntry { at: old.next, task: DueTask::Schedule(name) }.remove_in(&mut commit);
        }
        if let Some((when, command)) = new.clone() {
            let next = match &when {
                When::Once(time) => *time,
                When::Cron { pattern, zone } => next_tick(pattern, zone, context.now())?,
            };
            put(name, &StoredSchedule { when, command, next }, &mut commit)?;
        }
        match context.commit_detached(commit).await {
            // The schedule has ticked since it was read, so it is read again.
            Err(CommitError::Conflict) => {}
            committed => {
                on_change();
                return Ok(committed.map(|_| old.is_some())?);
            }
        }
    }
    Err(Error::Conflict)
}

/// Reads a schedule and removes it in `commit`, which conflicts if the schedule has changed by then.
async fn take(context: &EngineContext, name: &[u8], commit: &mut Commit) -> Result<Option<StoredSchedule>, Error> {
    let stored = context.store.get(Table::Schedules, name).await?;
    let schedule = stored.as_deref().map(codec::decode).transpose()?;
    commit.expect(Table::Schedules, name.to_vec(), stored);
    commit.delete(Table::Schedules, name.to_vec());
    Ok(schedule)
}

fn put(name: &[u8], schedule: &StoredSchedule, commit: &mut Commit) -> Result<(), Error> {
    commit.put(Table::Schedules, name.to_vec(), codec::encode(schedule)?);
    DueEntry { at: schedule.next, task: DueTask::Schedule(name) }.add_to(commit);
    Ok(())
}

/// Adds to `commit` the note for the tick that was due `at`, and the next tick of a cron schedule.
pub(super) async fn tick(
    context: &EngineContext,
    name: &[u8],
    at: Timestamp,
    commit: &mut Commit,
) -> Result<(), Error> {
    let Some(schedule) = take(context, name, commit).await? else { return Ok(()) };
    if schedule.next != at {
        return put(name, &schedule, commit);
    }
    let mut intent = StoredIntent::Send(schedule.command.clone());
    if let When::Cron { pattern, zone } = &schedule.when {
        match next_tick(pattern, zone, context.clock.now().max(at)) {
            Ok(next) => put(name, &StoredSchedule { next, ..schedule }, commit)?,
            Err(error) => {
                let reason = format!("this was the schedule's last tick: {error}");
                intent = StoredIntent::Undelivered(schedule.command, reason);
            }
        }
    }
    let body = Body { intents: vec![intent], ..Body::new("Tick", Vec::new(), context.stamp(context.root(None), 0)) };
    let format = context.store.format();
    commit.notes.push(body.with_id_seed(format).into_note(tenant::about(&StreamKind::Tick.prefix(BUS), name), format)?);
    Ok(())
}
