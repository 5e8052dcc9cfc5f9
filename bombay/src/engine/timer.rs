//! Turns entries of the due queue into notes in the log when their time comes.
//!
//! A fired deadline thus reaches its saga through the saga's one writer, in order with the
//! events around it. Only the time of the earliest entry is kept in memory.

use std::pin::pin;

use bombay_runtime::platform::{self, Shared};
use futures_util::future::select;
use tokio::sync::watch;

use super::context::{Core, Setbacks, until_stopped};
use super::due::{Due, Task};
use super::record::{Body, Fired, Step, caused_by};
use super::schedule;
use crate::bus::stream::{self, Kind};
use crate::domain::codec;
use crate::domain::metadata::Lineage;
use crate::store::port::{Commit, CommitError, Note, Span, Table};
use crate::{Error, Timestamp, Version};

const PAGE: usize = 256;

#[derive(Clone)]
pub(super) struct TimerState {
    /// No entry is earlier. Reading from here steps over the store's tombstones.
    pub(super) floor: Timestamp,
    pub(super) firing: bool,
    pub(super) stalled: Option<Error>,
}

pub(crate) struct Timers(pub(super) watch::Sender<TimerState>);

impl Timers {
    pub(super) fn new() -> Self {
        Self(watch::Sender::new(TimerState { floor: Timestamp::MIN, firing: false, stalled: None }))
    }

    pub(crate) fn lower_to(&self, time: Timestamp) {
        self.0.send_if_modified(|state| {
            let lower = time < state.floor;
            state.floor = state.floor.min(time);
            lower
        });
    }
}

pub(super) fn start(core: Shared<Core>) {
    let mut stop = core.stop.subscribe();
    platform::spawn(async move {
        until_stopped(&mut stop, run(&core)).await;
    });
}

async fn run(core: &Core) {
    let mut changes = core.timers.0.subscribe();
    let mut setbacks = Setbacks::default();
    loop {
        let mut floor = changes.borrow_and_update().floor;
        if !core.clock.has_reached(floor) {
            select(pin!(core.clock.reached(floor)), pin!(changes.changed())).await;
            continue;
        }
        // Entries that arrive from here on lower the floor again, so none is missed.
        core.timers.0.send_modify(|state| {
            floor = std::mem::replace(&mut state.floor, Timestamp::MAX);
            state.firing = true;
        });
        let fired = fire_from(core, floor).await;
        core.timers.0.send_modify(|state| {
            state.floor = state.floor.min(*fired.as_ref().unwrap_or(&floor));
            state.firing = false;
            state.stalled = fired.clone().err().and_then(|error| setbacks.record("the timer", error));
        });
        match fired {
            Ok(_) => setbacks = Setbacks::default(),
            Err(_) => setbacks.pause().await,
        }
    }
}

/// Fires all that is due, and returns the time of the first entry that is not.
async fn fire_from(core: &Core, floor: Timestamp) -> Result<Timestamp, Error> {
    let mut span = Span { from: Due::first_key_at(floor), until: None };
    loop {
        let page = core.store.scan(Table::Due, &span, PAGE).await?;
        let (mut commit, share, mut touched) = (Commit::default(), core.placement.share.borrow().clone(), Vec::new());
        let mut next = (!page.more).then_some(Timestamp::MAX);
        for (key, value) in &page.items {
            let Some(due) = Due::parse(key) else {
                tracing::error!(key = %key.escape_ascii(), "an entry of the due queue is damaged");
                continue;
            };
            if !core.clock.has_reached(due.at) {
                next = Some(due.at);
                break;
            }
            if !share.mine.has(due.partition()) {
                continue;
            }
            touched.push(due.partition());
            match fire(core, &due, &mut commit).await {
                Ok(()) => {
                    commit.expect(Table::Due, key.clone(), Some(value.clone()));
                    due.remove_in(&mut commit);
                }
                // It stays in the queue for the next start, and holds up no other.
                Err(error @ Error::Unreadable(_)) => tracing::error!(%error, "an entry of the due queue cannot fire"),
                Err(error) => return Err(error),
            }
        }
        commit.fences = share.fences(touched.into_iter().collect());
        let committed = if commit.is_empty() { Ok(()) } else { core.commit(commit).await.map(drop) };
        match (committed, next, page.items.last()) {
            // An entry was cancelled meanwhile: read the page again.
            (Err(CommitError::Conflict), ..) => {}
            (Err(error), ..) => return Err(error.into()),
            (Ok(()), None, Some((last, _))) => span.from = Span::after(last),
            (Ok(()), next, _) => return Ok(next.unwrap_or(Timestamp::MAX)),
        }
        platform::yield_now().await;
    }
}

async fn fire(core: &Core, due: &Due<'_>, commit: &mut Commit) -> Result<(), Error> {
    match due.task {
        Task::Deadline { saga, name, set_by } => commit.notes.push(deadline_note(core, saga, name, set_by).await?),
        Task::ForgetClaim(claim) => commit.delete(Table::Claims, claim.to_vec()),
        Task::Schedule(name) => schedule::tick(core, name, due.at, commit).await?,
    }
    Ok(())
}

async fn deadline_note(core: &Core, saga: &[u8], deadline: &str, set_by: Version) -> Result<Note, Error> {
    let lost = || Error::Unreadable(format!("the event that set the deadline `{deadline}`"));
    let before = Version::new(set_by.get().saturating_sub(1));
    let record = core.store.stream(saga, before, 1).await?.items.pop().ok_or_else(lost)?;
    let Body { steps, metadata, .. } = Body::of(&record)?;
    let fired = steps.into_iter().rev().find_map(|step| match step {
        Step::SetDeadline { name, at, payload } if name == deadline => Some(Fired { at, set_by, payload }),
        _ => None,
    });
    let lineage = Lineage { depth: 0, ..caused_by(record.position, &metadata) };
    let stream::Parts { owner, id, .. } = stream::parts(saga)?;
    Body::new(deadline, codec::encode(&fired.ok_or_else(lost)?)?, core.stamp(lineage, metadata.hlc))
        .into_note(Kind::Deadline.stream(owner, id))
}
