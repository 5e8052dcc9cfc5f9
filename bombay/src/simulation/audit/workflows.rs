//! Checks that each workflow instance has got each answer once, and that its function does the same when it runs again.

use std::collections::{BTreeMap, BTreeSet};

use bombay_runtime::platform::Shared;

use super::{Entry, Log};
use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::domain::tenant;
use crate::engine::consumer::workflow::definition::Definition;
use crate::engine::consumer::workflow::process::Process;
use crate::engine::journal::workflow::{self, Input};
use crate::simulation::world::Violation;

/// `has_dead_letters` says whether the run has left any, behind which an answer may still be waiting.
pub(super) fn check_inputs(log: &Log<'_>, has_dead_letters: bool) -> Result<(), Violation> {
    let mut taken = BTreeSet::new();
    for entry in log.of_kind(StreamKind::Saga).filter(|entry| log.is_of_workflow(entry)) {
        // A run that continues as new has the same cause as the end of the run before it.
        let is_start = matches!(codec::decode::<workflow::Entry>(&entry.body.payload)?.input, Input::Started(_));
        if !is_start && !taken.insert((&tenant::bare(&entry.record.stream)[1..], entry.body.metadata.cause())) {
            return Err(log.violation(entry, "a workflow was given one record twice"));
        }
    }
    let mut answers = log.of_kind(StreamKind::Answer).filter(|note| log.is_of_workflow(note) && !has_dead_letters);
    match answers.find(|note| !taken.contains(&(&tenant::bare(&note.record.stream)[1..], Some(note.record.position)))) {
        Some(note) => Err(log.violation(note, "an answer never reached its workflow's journal")),
        None => Ok(()),
    }
}

pub(super) fn check_replay(log: &Log<'_>, definitions: &[Shared<Definition>]) -> Result<(), Violation> {
    let mut journals = BTreeMap::<&[u8], Vec<&Entry>>::new();
    log.of_kind(StreamKind::Saga).for_each(|entry| journals.entry(&entry.record.stream).or_default().push(entry));
    for (instance, entries) in journals {
        let owner = stream::parts(instance)?.owner;
        let Some(definition) = definitions.iter().find(|definition| definition.name == owner) else { continue };
        let encoded: Vec<_> = entries.iter().map(|entry| &entry.body.payload).collect();
        if let Err(error) = Process::check_journal(definition.clone(), instance, &encoded) {
            return Err(log.violation(entries[0], format!("a workflow does not run the same way again, {error}")));
        }
    }
    Ok(())
}
