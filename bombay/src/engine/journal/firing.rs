//! Fires the entries of the due queue when their time has come.
//!
//! A deadline or a tick fires by becoming a note in the log, in the commit that removes its entry. It thus fires once,
//! and reaches its saga in order with the events around it.

use std::collections::BTreeSet;

use bombay_runtime::platform::{self, Shared};
use futures_util::future::join_all;

use super::call::OpenCall;
use super::record::{Body, FiredDeadline, StoredIntent};
use super::{accumulator, blob, timed};
use super::{backfill, idempotency, schedule};
use crate::bus::lineage;
use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::domain::metadata::Lineage;
use crate::domain::tenant::{self, Tenant};
use crate::engine::context::EngineContext;
use crate::engine::context::residence;
use crate::engine::time::due::{DueEntry, DueTask};
use crate::engine::until_stopped;
use crate::store::partition::Partition;
use crate::store::port::{Commit, CommitError, Note, Table};
use crate::{Error, GiveUpCause, Position, Timestamp, Version};

/// The most entries that fire in one commit.
const PAGE: usize = 256;
/// How many entries are read first. Mostly only a few are due, and the rest would be read for nothing.
const FIRST_PAGE: usize = 32;

/// Runs the context's timer until the bus stops.
pub(crate) fn start(context: Shared<EngineContext>) {
    let mut stop = context.stop.subscribe();
    platform::spawn(async move {
        until_stopped(&mut stop, context.timer.run(&context.clock, |from| fire_from(&context, from))).await;
    });
}

/// The partition whose holder fires `due`: that of the saga, command target or schedule which the entry belongs to.
pub(crate) fn partition_of(due: &DueEntry<'_>) -> Partition {
    match due.task {
        DueTask::ExpireIdempotencyRecord(key) => {
            Partition::of_bare(idempotency::stream_of(key)).shifted(tenant::name_in(key))
        }
        _ => Partition::of(due.subject()),
    }
}

/// Fires this node's entries that are due, and returns the time of the first entry that is not due yet.
async fn fire_from(context: &EngineContext, from: Timestamp) -> Result<Timestamp, Error> {
    let mut range = KeyRange { from: DueEntry::first_key_at(from), until: None };
    // The entries of a paused tenant stay where they are. The note that releases it makes the timer look again.
    let (mut limit, mut paused) = (FIRST_PAGE, BTreeSet::new());
    loop {
        let assignment = context.placement.assignment().clone();
        let page = context.store.scan(Table::Due, &range, std::mem::replace(&mut limit, PAGE)).await?;
        let (mut commit, mut touched) =
            (Commit { incarnation: Some(assignment.incarnation), ..Commit::default() }, Vec::new());
        let (mut next, mut firing) = ((!page.more).then_some(Timestamp::MAX), Vec::new());
        for (key, value) in &page.items {
            let Some(due) = DueEntry::parse(key) else {
                tracing::error!(key = %key.escape_ascii(), "an entry of the due queue is damaged");
                continue;
            };
            if !context.clock.has_reached(due.at) {
                next = Some(due.at);
                break;
            }
            let partition = partition_of(&due);
            if !assignment.owned.has(partition)
                || tenant::name_in(due.subject()).is_some_and(|name| paused.contains(name))
            {
                continue;
            }
            touched.push(partition);
            firing.push(fire(context, due, key, value));
        }
        // The entries are fired side by side, so that their reads share round trips to the store.
        for fired in join_all(firing).await {
            match fired {
                Ok(writes) => commit.merge(writes),
                // The entry stays in the queue, to be tried at the next rescan, and does not hold up the others.
                Err(error @ Error::Unreadable(_)) => tracing::error!(%error, "an entry of the due queue cannot fire"),
                Err(error) => return Err(error),
            }
        }
        commit.fences = assignment.fences(touched.into_iter().collect());
        let committed = if commit.is_empty() { Ok(()) } else { context.commit(commit).await.map(drop) };
        match (committed, next, page.items.last()) {
            // An entry was cancelled, or its call has got further, after the scan, so the page is read again.
            (Err(CommitError::Conflict), ..) => {}
            (Err(CommitError::Refused(Error::Paused(name))), ..) => _ = paused.insert(name.into_bytes()),
            (Err(error), ..) => return Err(error.into()),
            (Ok(()), None, Some((last, _))) => range.from = KeyRange::after(last),
            (Ok(()), next, _) => return Ok(next.unwrap_or(Timestamp::MAX)),
        }
        platform::yield_now().await;
    }
}

/// The writes that fire `due`, which is stored under `key` with `value`, and take it out of the queue.
async fn fire(context: &EngineContext, due: DueEntry<'_>, key: &[u8], value: &[u8]) -> Result<Commit, Error> {
    let mut commit = Commit::default();
    match due.task {
        DueTask::Deadline { saga, name, set_by } => {
            let (position, setter) = setter(context, saga, name, set_by).await?;
            if !(setter.metadata.is_backfilled()
                && backfill::hold(context, &setter.metadata.tenant, key, &mut commit).await?)
            {
                commit.notes.push(deadline_note(context, saga, name, set_by, position, setter)?);
            }
        }
        DueTask::GiveUp { sender, .. } => {
            let call = OpenCall { tenant: Tenant::of(sender), ..codec::decode(value)? };
            commit = call.give_up(context, GiveUpCause::TimedOut).await?;
        }
        DueTask::ExpireIdempotencyRecord(key) => commit.delete(Table::Claims, key.to_vec()),
        DueTask::Schedule(name) => schedule::tick(context, name, due.at, &mut commit).await?,
        DueTask::Blob(key) => commit.notes.push(timed::note(context, key, blob::subject_of_note(key), due.at)?),
        DueTask::Accumulator(key) => {
            commit.notes.push(timed::note(context, key, accumulator::subject_of_note(key)?, due.at)?)
        }
    }
    residence::fence(&Tenant::of(due.subject()), &mut commit);
    commit.expect(Table::Due, key.to_vec(), Some(value.to_vec()));
    due.remove_in(&mut commit);
    Ok(commit)
}

fn lost(deadline: &str) -> Error {
    Error::Unreadable(format!("the event that set the deadline `{deadline}`"))
}

/// The position and the body of the saga's event that set a deadline. It has the deadline's payload, since an entry of
/// the due queue is only a key.
pub(crate) async fn setter(
    context: &EngineContext,
    saga: &[u8],
    deadline: &str,
    set_by: Version,
) -> Result<(Position, Body), Error> {
    let before = Version::new(set_by.get().saturating_sub(1));
    let record = context.store.stream(saga, before, 1).await?.items.pop().ok_or_else(|| lost(deadline))?;
    Ok((record.position, Body::of(&record)?))
}

/// The deadline as the event with the version `set_by` and these `intents` has set it.
pub(crate) fn as_set(deadline: &str, set_by: Version, intents: Vec<StoredIntent>) -> Result<FiredDeadline, Error> {
    let fired = intents.into_iter().rev().find_map(|intent| match intent {
        StoredIntent::SetDeadline { name, at, payload } if name == deadline => {
            Some(FiredDeadline { at, set_by, payload })
        }
        _ => None,
    });
    fired.ok_or_else(|| lost(deadline))
}

/// Builds the note that says that a saga's deadline has fired. The event that set it is at `position`.
fn deadline_note(
    context: &EngineContext,
    saga: &[u8],
    deadline: &str,
    set_by: Version,
    position: Position,
    Body { intents, metadata, .. }: Body,
) -> Result<Note, Error> {
    // The count of causes starts again at zero. Otherwise a saga that keeps setting deadlines would run into the limit
    // on the length of a chain of causes.
    let lineage = context.of_timer(Lineage { depth: 0, ..lineage::caused_by(position, &metadata) });
    Body::new(deadline, codec::encode(&as_set(deadline, set_by, intents)?)?, context.stamp(lineage, metadata.hlc))
        .into_note(stream::notes_for(StreamKind::Deadline, saga), context.store.format())
}
