//! The checks at the end of every run. They compare the log with the answers that the nodes gave to commands.

mod accumulators;
mod blobs;
mod calls;
mod commands;
mod deadlines;
pub(super) mod mirrors;
mod recorder;
mod replay;
mod transactions;
mod workflows;

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::Deref;
use std::rc::Rc;

use self::recorder::{Answer, Key, RecordId, id_of};
pub(super) use self::recorder::{AnswerRecorder, Answers};
pub(super) use self::transactions::read_at_holders;
use super::Simulation;
use super::store::Disk;
use super::world::{Violation, World};
use crate::Timestamp;
use crate::bus::stream::{self, StreamKind};
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::Tenant;
use crate::engine::command::unique::UniqueRules;
use crate::engine::context::keyring::FORGOTTEN;
use crate::engine::journal::owners::Owners;
use crate::engine::journal::record::Body;
use crate::engine::journal::tombstone;
use crate::store::memory::Memory;
use crate::store::port::{Commit, Read, Record, Table};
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
    /// All records but the tombstones, also those that have been purged.
    entries: BTreeMap<Position, Rc<Entry>>,
    tombstones: Vec<Record>,
    owners: &'a Owners,
}

impl<'a> Log<'a> {
    async fn read(store: &dyn Read, purged: Vec<Record>, owners: &'a Owners) -> Result<Self, Error> {
        let entry = |record: Record| {
            let (kind, body) = (stream::parts(&record.stream)?.kind, Body::of(&record)?);
            Ok((record.position, Rc::new(Entry { kind, body, record })))
        };
        let records = Disk::log(store, Position::ZERO).await?.into_iter().chain(purged);
        let (tombstones, others): (Vec<_>, Vec<_>) = records.partition(tombstone::is);
        Ok(Self { entries: others.into_iter().map(entry).collect::<Result<_, Error>>()?, tombstones, owners })
    }

    fn is_purged(&self, stream: &[u8]) -> bool {
        self.tombstones.iter().any(|tombstone| tombstone.stream == stream)
    }

    fn by_tenant(&self) -> BTreeMap<Tenant, Self> {
        let empty = || Self { entries: BTreeMap::new(), tombstones: Vec::new(), owners: self.owners };
        let mut logs = BTreeMap::from([(Tenant::DEFAULT, empty())]);
        for (position, entry) in &self.entries {
            let log = logs.entry(Tenant::of(&entry.record.stream)).or_insert_with(empty);
            log.entries.insert(*position, entry.clone());
        }
        logs
    }

    fn cause_of(&self, entry: &Entry) -> Option<&Entry> {
        self.entries.get(&entry.body.metadata.cause()?).map(Rc::as_ref)
    }

    fn of_kind(&self, kind: StreamKind) -> impl Iterator<Item = &Entry> {
        self.entries.values().map(Rc::as_ref).filter(move |entry| entry.kind == kind)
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
        for entry @ Entry { record, kind, body } in self.entries.values().map(Rc::as_ref) {
            let cause = self.cause_of(entry);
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
            let cause = self.cause_of(entry);
            if let Some(Entry { record: cause, kind: StreamKind::Aggregate, .. }) = cause
                && last.insert((&entry.record.stream, &cause.stream), cause.position) > Some(cause.position)
            {
                return Err(self.violation(entry, "a saga reacted to an event after a later one of the same aggregate"));
            }
        }
        Ok(())
    }
}

/// What the checks of all databases share.
struct Audit<'a, B> {
    world: &'a World,
    simulation: &'a Simulation<B>,
    has_two_releases: bool,
    answers: BTreeMap<Key, Answer>,
    now: Timestamp,
    /// The consumers that have had a dead letter, and the records that have been one.
    dead_letters: (BTreeSet<String>, BTreeSet<RecordId>),
}

pub(super) async fn check<B: CommandBus + Deref<Target = Bus<B>> + Clone>(
    world: &World,
    owners: &Owners,
    simulation: &Simulation<B>,
    bus: &Bus<B>,
    has_two_releases: bool,
) -> Result<(), Violation> {
    // Take the stores, the answers and the time together while the system is at rest, before a deadline changes them.
    let (mut stores, mut dead_letters) = (Vec::new(), (BTreeSet::new(), BTreeSet::new()));
    for disk in &world.disks {
        stores.push((disk.synced().freeze().await?, disk.purged_with_instances()));
        for (consumer, position) in disk.dead_letter_history.lock().iter() {
            dead_letters.0.insert(consumer.clone());
            dead_letters.1.extend(disk.record_at(*position).as_ref().and_then(id_of));
        }
    }
    let (answers, now, objects) = (world.answers.snapshot(), world.time_on(None), world.objects.0.lock().clone());
    let audit = Audit { world, simulation, has_two_releases, answers, now, dead_letters };
    let (mut homes, mut blobs) = (BTreeSet::new(), Vec::new());
    for (disk, (store, purged)) in world.disks.iter().zip(stores) {
        let log = Log::read(&*store, purged, owners).await?;
        if let Some(tenant) = log.by_tenant().into_keys().find(|it| !it.is_default() && !homes.insert(it.clone())) {
            return Err(Violation::new(format!("{tenant} has records in two databases")));
        }
        audit.check_database(disk, &*store, &log, bus).await?;
        blobs.push(audit.check_content(&*store, &log).await?);
    }
    // The blob store does not go back with a database.
    if simulation.has_rewinds { Ok(()) } else { blobs::check_objects(&blobs, &objects) }
}

impl<B: CommandBus + Deref<Target = Bus<B>> + Clone> Audit<'_, B> {
    /// Checks the blobs and accumulators of one database, and returns the records of the blobs.
    async fn check_content(&self, store: &dyn Read, log: &Log<'_>) -> Result<blobs::Records, Violation> {
        let records = blobs::Records::read(store).await?;
        // A dead letter stands for the deadline that has become it.
        if !self.simulation.allows_dead_letters {
            records.check_deadlines(store).await?;
        }
        accumulators::check(store, self.simulation.allows_dead_letters).await?;
        // A release without a `#[blobs]` method keeps no records.
        if !self.has_two_releases {
            let forgotten = store.entries(Table::Marks, KeyRange::prefix(FORGOTTEN), usize::MAX).await?;
            records.check_holders(
                log,
                &Wiring::<B>::plan().blob_folds,
                &forgotten.into_iter().map(|it| it.0).collect(),
            )?;
        }
        Ok(records)
    }

    async fn check_database(
        &self,
        disk: &Disk,
        store: &dyn Read,
        log: &Log<'_>,
        bus: &Bus<B>,
    ) -> Result<(), Violation> {
        let Self { world, simulation, has_two_releases, ref answers, now, ref dead_letters } = *self;
        let (node, by_tenant) = (bus.tenancy.databases.node(disk.index)?, log.by_tenant());
        let has_had_letter = |name: &str| dead_letters.0.contains(name);
        log.check_order()?;
        commands::check_stored_once(log, answers)?;
        commands::check_intents(log, answers, &dead_letters.1)?;
        // A dead letter takes its event out of its transaction.
        let checkpoints: Vec<_> =
            disk.shown_checkpoints.lock().iter().filter(|(name, _)| !has_had_letter(name)).map(|it| it.1).collect();
        for (tenant, log) in &by_tenant {
            transactions::check(log, (store, tenant), &checkpoints).await?;
        }
        // A release without a rule may rightly have broken it.
        log.check_unique(&node.unique, store, has_two_releases).await?;
        deadlines::check(log, now, world.max_step_back())?;
        // A command sent with `tell` may be left as a dead letter, since an injected fault alone can cause that.
        let left = bus.tenants().dead_letters().list(None, 10_000).await?;
        if let Some(letter) =
            left.iter().find(|letter| letter.record.kind != CauseKind::Told && !simulation.allows_dead_letters)
        {
            let subject = Some(format!("{} {}", letter.record.owner, letter.record.id.escape_debug()));
            return Err(Violation { what: format!("a dead letter is left: {letter}"), subject });
        }
        let has_dead_letters = left.iter().any(|letter| letter.record.kind != CauseKind::Told);
        for log in by_tenant.values() {
            calls::check(log, answers, has_dead_letters)?;
            workflows::check_inputs(log, has_dead_letters)?;
        }
        // An instance that has ended under the old release need not fit the new one.
        if !has_two_releases {
            workflows::check_replay(log, &Wiring::<B>::plan().workflows)?;
        }
        if has_two_releases && !simulation.allows_dead_letters {
            log.check_reactions()?;
        }
        // After a dead letter, the state of a saga or projection depends on when that was retried.
        let folding = node.consumers.iter().filter(|consumer| consumer.upstream.is_none());
        let mut consumers: Vec<&str> = folding.map(|consumer| &*consumer.name).collect();
        consumers.retain(|name| replay::is_pure(name));
        if has_two_releases {
            // A saga may rightly have reacted otherwise under the old release. A projection must make up for its dead
            // letters.
            consumers.retain(|name| {
                replay::is_projection(name) && !(simulation.allows_dead_letters && has_had_letter(name))
            });
        } else if consumers.iter().any(|name| has_had_letter(name)) {
            return Ok(());
        }
        replay::check(log, store, node, &consumers, &|options| (simulation.open)(world.complete(options))).await
    }
}
