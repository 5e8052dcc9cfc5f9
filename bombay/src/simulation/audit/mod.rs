//! The checks at the end of every run. They compare the log with the answers that the nodes gave to commands.

mod calls;
mod commands;
mod deadlines;
mod recorder;
mod replay;
mod transactions;
mod workflows;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Deref;

pub(super) use self::recorder::{AnswerRecorder, Answers};
pub(super) use self::transactions::read_at_holders;
use super::Simulation;
use super::store::Disk;
use super::world::{Violation, World};
use crate::bus::stream::{self, StreamKind};
use crate::engine::command::unique::UniqueRules;
use crate::engine::journal::owners::Owners;
use crate::engine::journal::record::Body;
use crate::store::memory::Memory;
use crate::store::port::{Commit, Read, Record};
use crate::wiring::{CommandBus, Wiring};
use crate::{Bus, CauseKind, Error, Position};

impl From<Error> for Violation {
    fn from(error: Error) -> Self {
        Self::new(format!("the run cannot be checked: {error}"))
    }
}

struct Entry {
    record: Record,
    kind: StreamKind,
    body: Body,
}

struct Log<'a> {
    entries: BTreeMap<Position, Entry>,
    owners: &'a Owners,
}

impl<'a> Log<'a> {
    async fn read(store: &dyn Read, owners: &'a Owners) -> Result<Self, Error> {
        let entry = |record: Record| {
            Ok((record.position, Entry { kind: stream::parts(&record.stream)?.kind, body: Body::of(&record)?, record }))
        };
        Ok(Self { entries: Disk::log(store).await?.into_iter().map(entry).collect::<Result<_, Error>>()?, owners })
    }

    fn of_kind(&self, kind: StreamKind) -> impl Iterator<Item = &Entry> {
        self.entries.values().filter(move |entry| entry.kind == kind)
    }

    fn is_of_workflow(&self, entry: &Entry) -> bool {
        stream::parts(&entry.record.stream).is_ok_and(|parts| self.owners.is_workflow(parts.owner))
    }

    fn violation(&self, entry: &Entry, what: impl Display) -> Violation {
        match self.owners.describe(&entry.record) {
            Ok(cause) => Violation {
                what: format!("{what}: at #{}, {cause}", cause.position),
                subject: Some(format!("{} {}", cause.owner, cause.id.escape_debug())),
            },
            Err(error) => error.into(),
        }
    }

    fn check_order(&self) -> Result<(), Violation> {
        let mut last = BTreeMap::<&[u8], u64>::new();
        for entry @ Entry { record, kind, body } in self.entries.values() {
            let cause = body.metadata.cause().and_then(|cause| self.entries.get(&cause));
            let has_order = matches!(kind, StreamKind::Aggregate | StreamKind::Saga);
            let before = last.insert(&record.stream, body.metadata.hlc).filter(|_| has_order);
            if before.max(cause.map(|cause| cause.body.metadata.hlc)) >= Some(body.metadata.hlc) {
                return Err(self.violation(entry, "the logical clock went back"));
            }
        }
        Ok(())
    }

    async fn check_unique(
        &self,
        rules: &UniqueRules,
        store: &dyn Read,
        allows_duplicates: bool,
    ) -> Result<(), Violation> {
        let events: Vec<_> = self.of_kind(StreamKind::Aggregate).map(|entry| entry.record.clone()).collect();
        let copy = Memory::new();
        copy.commit_now(Commit { restored: events.clone(), ..Commit::default() }).map_err(Error::from)?;
        match rules.audit((&events, &copy), store, allows_duplicates).await? {
            None => Ok(()),
            Some((what, Some(position))) => Err(self.violation(&self.entries[&position], what)),
            Some((what, None)) => Err(Violation::new(what)),
        }
    }

    /// Checks that each saga instance has reacted to the events of each aggregate instance in their order.
    fn check_reactions(&self) -> Result<(), Violation> {
        let mut last = BTreeMap::<(&[u8], &[u8]), Position>::new();
        for entry in self.of_kind(StreamKind::Saga).chain(self.of_kind(StreamKind::Reactor)) {
            let cause = entry.body.metadata.cause().and_then(|cause| self.entries.get(&cause));
            if let Some(Entry { record: cause, kind: StreamKind::Aggregate, .. }) = cause
                && last.insert((&entry.record.stream, &cause.stream), cause.position) > Some(cause.position)
            {
                return Err(self.violation(entry, "a saga reacted to an event after a later one of the same aggregate"));
            }
        }
        Ok(())
    }
}

pub(super) async fn check<B: CommandBus + Deref<Target = Bus<B>> + Clone>(
    world: &World,
    owners: &Owners,
    simulation: &Simulation<B>,
    bus: &Bus<B>,
    has_two_releases: bool,
) -> Result<(), Violation> {
    // Take the store, the answers and the time together while the system is at rest, before a deadline changes them.
    let (store, answers, now) = (world.disk.synced().freeze().await?, world.answers.snapshot(), world.time_on(None));
    let log = Log::read(&*store, owners).await?;
    log.check_order()?;
    commands::check_stored_once(&log, &answers)?;
    let dead_letters = world.disk.dead_letter_history.lock().clone();
    commands::check_intents(&log, &answers, &dead_letters.iter().map(|(_, position)| *position).collect())?;
    let mut checkpoints = world.disk.shown_checkpoints.lock().clone();
    // A dead letter takes its event out of its transaction.
    checkpoints.retain(|(name, _)| dead_letters.iter().all(|(consumer, _)| consumer != name));
    transactions::check(&log, &*store, &Vec::from_iter(checkpoints.into_iter().map(|(_, position)| position))).await?;
    // A release without a rule may rightly have broken it.
    log.check_unique(&bus.node().unique, &*store, has_two_releases).await?;
    deadlines::check(&log, now, world.max_step_back())?;
    // A command sent with `tell` may be left as a dead letter, since an injected fault alone can cause that.
    let left = bus.dead_letters().list(None, 10_000).await?;
    if let Some(letter) =
        left.iter().find(|letter| letter.record.kind != CauseKind::Told && !simulation.allows_dead_letters)
    {
        let subject = Some(format!("{} {}", letter.record.owner, letter.record.id.escape_debug()));
        return Err(Violation { what: format!("a dead letter is left: {letter}"), subject });
    }
    let has_dead_letters = left.iter().any(|letter| letter.record.kind != CauseKind::Told);
    calls::check(&log, &answers, has_dead_letters)?;
    workflows::check_inputs(&log, has_dead_letters)?;
    // An instance that has ended under the old release need not fit the new one.
    if !has_two_releases {
        workflows::check_replay(&log, &Wiring::<B>::plan().workflows)?;
    }
    if has_two_releases && !simulation.allows_dead_letters {
        log.check_reactions()?;
    }
    // After a dead letter, the state of a saga or projection depends on when that was retried.
    let has_had_letter = |name: &str| dead_letters.iter().any(|(consumer, _)| consumer == name);
    let mut consumers: Vec<&str> = bus.node().consumers.iter().map(|consumer| &*consumer.name).collect();
    consumers.retain(|name| replay::is_pure(name));
    if has_two_releases {
        // A saga may rightly have reacted otherwise under the old release. A projection must make up for its dead
        // letters.
        consumers
            .retain(|name| replay::is_projection(name) && !(simulation.allows_dead_letters && has_had_letter(name)));
    } else if consumers.iter().any(|name| has_had_letter(name)) {
        return Ok(());
    }
    replay::check(&log, &*store, bus.node(), &consumers, &*simulation.open).await
}
