//! Checks that each command took effect just as its answer said, and that every command that a saga sent was answered.

use std::collections::{BTreeMap, BTreeSet};

use super::Log;
use super::recorder::{Answer, Key, Verdict};
use super::recorder::{RecordId, id_of};
use crate::bus::stream::StreamKind;
use crate::engine::journal::record::StoredIntent;
use crate::simulation::world::Violation;

pub(super) fn check_stored_once(log: &Log<'_>, answers: &BTreeMap<Key, Answer>) -> Result<(), Violation> {
    for entry in log.of_kind(StreamKind::Aggregate) {
        let id = entry.body.metadata.command_id().map(ToString::to_string).unwrap_or_default();
        let stored = entry.record.version.get();
        match answers.get(&(entry.record.stream[..].into(), id, entry.body.metadata.part)).map(|answer| answer.verdict)
        {
            Some(Verdict::Refused) => return Err(log.violation(entry, "a command that was refused took effect")),
            Some(Verdict::Accepted { version, events })
                if stored > version.get() || stored + u64::from(events) <= version.get() =>
            {
                return Err(log.violation(entry, "a command took effect twice"));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Checks that each command that a saga asked to send got an answer, and that the saga was told of each refusal.
/// Records in `dead_lettered` are skipped, since a dead letter may have been discarded. Calls are checked in `calls.rs`.
pub(super) fn check_intents(
    log: &Log<'_>,
    answers: &BTreeMap<Key, Answer>,
    dead_lettered: &BTreeSet<RecordId>,
) -> Result<(), Violation> {
    let (mut verdicts, mut refusal_notes) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, usize>::new());
    answers.values().for_each(|answer| verdicts.entry(answer.cause.clone()).or_default().push(answer.verdict));
    log.of_kind(StreamKind::Refusal)
        .for_each(|note| *refusal_notes.entry(note.body.metadata.cause()).or_default() += 1);

    for (position, entry) in &log.entries {
        let id = id_of(&entry.record);
        if entry.kind == StreamKind::Call || id.as_ref().is_some_and(|id| dead_lettered.contains(id)) {
            continue;
        }
        let intended = entry.body.intents.iter().filter(|intent| matches!(intent, StoredIntent::Send(_))).count();
        let verdicts = verdicts.remove(&id).unwrap_or_default();
        if intended > 0 && verdicts.len() != intended {
            let sent = verdicts.len();
            return Err(log.violation(entry, format!("{intended} commands were intended, and {sent} answered")));
        }
        let refused = verdicts.iter().filter(|verdict| !matches!(verdict, Verdict::Accepted { .. })).count();
        let heard = refusal_notes.remove(&Some(*position)).unwrap_or_default();
        if entry.kind == StreamKind::Saga && heard != refused {
            return Err(log.violation(entry, format!("a saga had {refused} commands refused, and heard of {heard}")));
        }
    }
    Ok(())
}
