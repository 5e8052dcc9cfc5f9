//! Checks that each deadline fired once and not early, and that none reached its saga after it was replaced or
//! cancelled.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Entry, Log};
use crate::bus::stream::StreamKind;
use crate::domain::codec;
use crate::engine::journal::record::{FiredDeadline, StoredIntent};
use crate::simulation::world::Violation;
use crate::{Position, Timestamp};

pub(super) fn check(log: &Log<'_>, now: Timestamp, step_back: Duration) -> Result<(), Violation> {
    // A deadline is identified by its name together with the position of the event that set it.
    let mut fired = BTreeSet::new();
    for note @ Entry { body, .. } in log.of_kind(StreamKind::Deadline) {
        if !fired.insert((body.metadata.cause(), &*body.name)) {
            return Err(log.violation(note, "a deadline fired twice"));
        }
        // Allow for `step_back`: a node's clock may step back after the node finds the deadline due, and before it
        // reads the time for the record of the firing.
        if body.metadata.time + step_back < codec::decode::<FiredDeadline>(&body.payload)?.at {
            return Err(log.violation(note, "a deadline fired early"));
        }
    }
    let mut sagas = BTreeMap::<&[u8], Instance<'_>>::new();
    for entry @ Entry { record, body, .. } in log.of_kind(StreamKind::Saga) {
        let saga = sagas.entry(&record.stream).or_default();
        let is_new_reaction = std::mem::replace(&mut saga.last_cause, body.metadata.cause()) != saga.last_cause;
        let cause = log.cause_of(entry);
        if let Some(Entry { body: note, .. }) =
            cause.filter(|cause| is_new_reaction && cause.kind == StreamKind::Deadline)
            && saga.pending.remove(&*note.name).map(|(_, setter)| setter.record.position) != note.metadata.cause()
        {
            return Err(log.violation(entry, "a saga acted on a deadline that was no longer set"));
        }
        for intent in &body.intents {
            match intent {
                StoredIntent::SetDeadline { name, at, .. } => drop(saga.pending.insert(name, (*at, entry))),
                StoredIntent::CancelDeadline(name) => drop(saga.pending.remove(&**name)),
                StoredIntent::Finish => saga.pending.clear(),
                StoredIntent::Send(_) | StoredIntent::Undelivered(..) | StoredIntent::IdSeed(_) => {}
            }
        }
    }
    let mut pending = sagas.into_values().flat_map(|saga| saga.pending);
    match pending.find(|(name, (at, setter))| *at <= now && !fired.contains(&(Some(setter.record.position), name))) {
        Some((name, (_, setter))) => Err(log.violation(setter, format!("the deadline {name} never fired"))),
        None => Ok(()),
    }
}

#[derive(Default)]
struct Instance<'a> {
    /// The saga's pending deadlines by name, each with its time and the event that set it.
    pending: BTreeMap<&'a str, (Timestamp, &'a Entry)>,
    last_cause: Option<Position>,
}
