//! Checks that the sender of each call was told once how it ended, and was told the truth.

use std::collections::{BTreeMap, BTreeSet};

use super::Log;
use super::recorder::{Answer, Key, Verdict};
use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::domain::tenant;
use crate::engine::journal::call::{CallAnswer, CallOutcome};
use crate::simulation::world::Violation;

/// `has_dead_letters` says whether the run has left any, behind which a call may still be waiting.
pub(super) fn check(log: &Log<'_>, answers: &BTreeMap<Key, Answer>, has_dead_letters: bool) -> Result<(), Violation> {
    let mut told = BTreeMap::<_, Vec<CallAnswer>>::new();
    for note in log.of_kind(StreamKind::Answer) {
        let id = note.body.metadata.command_id().map(|id| id.as_str());
        told.entry(id).or_default().push(codec::decode(&note.body.payload)?);
    }
    let stored: BTreeSet<_> = log
        .of_kind(StreamKind::Aggregate)
        .map(|event| event.body.metadata.command_id().map(|id| id.as_str()))
        .collect();
    for call in log.of_kind(StreamKind::Call).filter(|note| !note.body.intents.is_empty()) {
        let (id, target) =
            (call.body.metadata.command_id().map(|id| id.as_str()), stream::split_calls(&call.record.stream).1);
        let verdict = answers
            .get(&(
                call.body.metadata.tenant.key(tenant::bare(target).into()).into(),
                id.unwrap_or_default().into(),
                None,
            ))
            .map(|answer| answer.verdict);
        let took_effect = stored.contains(&id) || matches!(verdict, Some(Verdict::Accepted { .. }));
        let told = told.remove(&id).unwrap_or_default();
        let fault = match &told.iter().map(|answer| (&answer.outcome, answer.is_late)).collect::<Vec<_>>()[..] {
            [] if has_dead_letters => continue,
            [] => "the sender of a call never heard how it ended",
            [(CallOutcome::Refused(_) | CallOutcome::GivenUp { may_have_happened: false, .. }, false)]
                if took_effect =>
            {
                "a call took effect, and its sender was told that it had none"
            }
            [(CallOutcome::GivenUp { .. }, false)] if took_effect => "a call's late result was dropped",
            [(_, false)] | [(CallOutcome::GivenUp { may_have_happened: true, .. }, false), (_, true)] => continue,
            _ => "the sender of a call was told twice how it ended",
        };
        return Err(log.violation(call, fault));
    }
    Ok(())
}
