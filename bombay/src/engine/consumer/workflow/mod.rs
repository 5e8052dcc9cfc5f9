//! Runs a workflow: this consumer is the one writer of its instances' journals.
//!
//! Each record for an instance is an input of its function. The input, and the calls, timers and messages that follow from
//! it, are committed together with the checkpoint. A bounded number of functions stays in memory where they wait. Any
//! other is run again over its journal when its next input comes.

mod actions;
pub(crate) mod definition;
pub(crate) mod flow;
pub(crate) mod futures;
pub(crate) mod inputs;
pub(crate) mod ledger;
pub(crate) mod process;
mod run;
pub(crate) mod steps;
pub(crate) mod transaction;
pub(crate) mod waiters;

use std::collections::{BTreeMap, BTreeSet};

use bombay_runtime::platform::{self, Mutex, Shared};
use futures_util::future::join_all;

use self::definition::Definition;
use self::inputs::{Routed, Stage};
use self::process::Process;
use self::waiters::Waiters;
use super::{Consumer, Delivery, HandleError};
use crate::bus::stream::StreamKind;
use crate::domain::codec;
use crate::domain::failed::Failed;
use crate::domain::tenant;
use crate::engine::command::router::Router;
use crate::engine::context::EngineContext;
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::record::Body;
use crate::engine::journal::workflow::{End, Input, Message, State, Summary, read_entries};
use crate::store::port::{Append, Commit};
use crate::{Error, Position, Version};

/// Once more instances than this are in memory, or their journals have more bytes, half of the room is freed.
const MAX_KEPT: usize = 4_096;
const MAX_KEPT_BYTES: usize = 64 << 20;

/// The name of the consumer that runs the functions of `workflow`.
pub(crate) fn consumer_name(workflow: &str) -> String {
    format!("workflow:{workflow}")
}

pub(crate) struct WorkflowRunner {
    context: Shared<EngineContext>,
    router: Shared<Router>,
    definition: Shared<Definition>,
    key_text: fn(&[u8]) -> String,
    /// The prefixes of the names of the streams with this workflow's messages, answers and fired timers.
    notes: [Vec<u8>; 3],
    /// Instances as they are stored. They stay so, since this runner is their only writer until it reloads.
    kept: Mutex<Instances>,
    waiters: Shared<Waiters>,
}

/// Instances by their streams.
type Instances = BTreeMap<Vec<u8>, Instance>;

struct Instance {
    summary: Option<Summary>,
    process: Process,
}

#[derive(Default)]
pub(crate) struct Batch {
    /// The instances as the batch has left them so far. One that has failed is missing.
    instances: Instances,
    /// The new records of each journal.
    appends: BTreeMap<Vec<u8>, Append>,
    /// The summaries that the batch has written or deleted.
    summaries: BTreeMap<Vec<u8>, Option<Summary>>,
    writes: Commit,
}

impl Instance {
    fn stage(&self) -> Stage {
        match &self.summary {
            Some(Summary { state: State::Ended(..), .. }) => Stage::Ended,
            _ if self.process.ledger.start.is_some() => Stage::Running,
            _ => Stage::NotStarted,
        }
    }
}

impl Batch {
    fn set_summary(&mut self, instance: &[u8], summary: Option<Summary>) -> Result<(), Error> {
        Summary::write(summary.as_ref(), instance, &mut self.writes)?;
        self.summaries.insert(instance.into(), summary);
        Ok(())
    }
}

impl WorkflowRunner {
    pub(crate) fn new(
        context: Shared<EngineContext>,
        router: Shared<Router>,
        definition: Shared<Definition>,
        key_text: fn(&[u8]) -> String,
    ) -> Self {
        let notes =
            [StreamKind::Message, StreamKind::Answer, StreamKind::Deadline].map(|kind| kind.prefix(definition.name));
        let (kept, waiters) = (Mutex::new(BTreeMap::new()), Shared::new(Waiters::new()));
        Self { context, router, definition, key_text, notes, kept, waiters }
    }

    async fn summary(&self, instance: &[u8], batch: &Batch) -> Result<Option<Summary>, Error> {
        match batch.summaries.get(instance) {
            Some(summary) => Ok(summary.clone()),
            None => Summary::read(&*self.context.store, instance).await,
        }
    }

    /// Reads an instance, and runs its function over its journal, with what `batch` has added to that.
    async fn load(&self, instance: &[u8], batch: &Batch) -> Result<Instance, Error> {
        let summary = self.summary(instance, batch).await?;
        let process = |version| Process::new(self.definition.clone(), tenant::bare(instance).into(), version);
        let after = match &summary {
            None => return Ok(Instance { summary, process: process(Version::ZERO) }),
            Some(Summary { state: State::Ended(version, _), .. }) => {
                return Ok(Instance { process: process(*version), summary });
            }
            Some(Summary { run_after, .. }) => *run_after,
        };
        let (mut entries, mut process) = (read_entries(&*self.context.store, instance, after).await?, process(after));
        if let Some(append) = batch.appends.get(instance) {
            for body in append.bodies.iter().skip(after.get().saturating_sub(append.after.get()) as usize) {
                entries.push(Body::decode(body)?.payload);
            }
        }
        for page in entries.chunks(512) {
            page.iter().try_for_each(|entry| process.replay(entry))?;
            if page.len() == 512 {
                platform::yield_now().await;
            }
        }
        Ok(Instance { summary, process })
    }

    /// Gives the record to its instance. After a failure, `batch` has nothing of it, and no longer has the instance.
    async fn deliver(
        &self,
        batch: &mut Batch,
        Delivery { record, ordering_key: stream, .. }: &Delivery,
    ) -> Result<(), Error> {
        let mut instance = match batch.instances.remove(stream) {
            Some(instance) => instance,
            None => self.load(stream, batch).await?,
        };
        let cause = &record.body()?.metadata;
        let stamp = || self.context.stamp_caused_by(record.position, cause);
        let (mut writes, mut bodies, after) = (Commit::default(), Vec::new(), instance.process.ledger.version);
        let mut changed = match &instance.summary {
            Some(Summary { run_after, state: State::Stopped(..) }) => Some(running(*run_after, instance.stage())),
            _ => None,
        };
        match inputs::route(&self.definition, stream, (instance.stage(), &instance.process.ledger), record)? {
            Routed::Nothing => {}
            Routed::Taken(parent) => {
                let refusal = Message::ChildEnded(parent.step, Err(Failed::KeyReused));
                writes.notes.push(refusal.into_note(&record.tenant.key(parent.instance.into_vec()), stamp())?);
            }
            Routed::Input(input) => {
                for written in instance.process.advance(input, cause.time, self.context.now())? {
                    let before = changed.as_ref().unwrap_or(&instance.summary);
                    changed = summary_after(before.as_ref(), &written).map(Some).or(changed);
                    // Each step would lengthen the chain of causes, and a long workflow would run into the limit on that.
                    let (mut metadata, start) = (stamp(), instance.process.ledger.start.as_ref());
                    metadata.lineage.depth =
                        metadata.lineage.depth.min(start.map_or(0, |start| start.depth).saturating_add(1));
                    bodies.push(self.carry_out(stream, written, metadata, &mut writes).await?);
                }
            }
        }
        if let Some(summary) = changed {
            batch.set_summary(stream, summary.clone())?;
            instance.summary = summary;
        }
        if !bodies.is_empty() {
            let append = batch.appends.entry(stream.clone());
            append
                .or_insert_with(|| Append { stream: stream.clone(), after, bodies: Vec::new() })
                .bodies
                .extend(bodies);
        }
        batch.writes.merge(writes);
        batch.instances.insert(stream.clone(), instance);
        Ok(())
    }
}

/// The summary of an instance that has been stopped, and goes on.
fn running(run_after: Version, stage: Stage) -> Option<Summary> {
    (stage == Stage::Running).then_some(Summary { run_after, state: State::Running })
}

/// The new summary, if `written` changes it.
fn summary_after(before: Option<&Summary>, written: &process::Written) -> Option<Summary> {
    let is_start = matches!(written.entry.input, Input::Started(_));
    let run_after =
        before.filter(|_| !is_start).map_or(Version::new(written.version.get() - 1), |before| before.run_after);
    let state = match (&written.entry.end, before.map(|before| &before.state)) {
        (Some(End::Finished(ending)), _) => State::Ended(written.version, Some(ending.clone())),
        (_, Some(State::Ended(_, ending))) => State::Ended(written.version, ending.clone()),
        _ if is_start => State::Running,
        _ => return None,
    };
    Some(Summary { run_after, state })
}

impl Consumer for WorkflowRunner {
    type Batch = Batch;

    fn ordering_key(&self, record: &Decoded) -> Result<Option<Vec<u8>>, Error> {
        let key = match self.notes.iter().find_map(|prefix| record.bare_stream().strip_prefix(&prefix[..])) {
            Some(key) => Some(key.to_vec()),
            None => self.definition.key_of(record)?,
        };
        Ok(key.map(|key| StreamKind::Saga.stream(self.definition.name, &key)))
    }

    /// An operator must be able to end an instance that has stopped.
    fn jumps_queue(&self, record: &Decoded) -> bool {
        let is_end = |body: &Body| matches!(codec::decode(&body.payload), Ok(Message::End));
        record.bare_stream().starts_with(&self.notes[0]) && record.body().is_ok_and(is_end)
    }

    fn begin(&self) -> Batch {
        Batch { instances: std::mem::take(&mut self.kept.lock()), ..Batch::default() }
    }

    async fn prepare(&self, batch: &mut Batch, deliveries: &[&Delivery]) {
        let routed = deliveries.iter().filter(|delivery| delivery.routing_error.is_none());
        let mut missing: BTreeSet<_> = routed.map(|delivery| &delivery.ordering_key).collect();
        missing.retain(|instance| !batch.instances.contains_key(*instance));
        let loaded = join_all(missing.iter().map(|instance| self.load(instance, batch))).await;
        // An instance that fails to load is tried again by `handle`, which reports the error for the right record.
        let loaded =
            missing.into_iter().zip(loaded).filter_map(|(stream, instance)| Some((stream.clone(), instance.ok()?)));
        batch.instances.extend(loaded);
    }

    /// Any failure of an instance stops it, whatever the consumer's `OnFailure` says. It may be waiting for this record.
    async fn handle(&self, batch: &mut Batch, delivery: &Delivery) -> Result<(), HandleError> {
        let reason = match self.deliver(batch, delivery).await.map_err(HandleError::from) {
            Err(HandleError::Failed(error)) => error.to_string(),
            other => return other,
        };
        let instance = &delivery.ordering_key;
        let run_after = match self.summary(instance, batch).await? {
            Some(Summary { state: State::Ended(..), .. }) => return Err(HandleError::Unknown(reason)),
            summary => summary.map_or(Version::ZERO, |summary| summary.run_after),
        };
        let state = State::Stopped(delivery.record.position, reason.clone());
        batch.set_summary(instance, Some(Summary { run_after, state }))?;
        Err(HandleError::Stuck(reason))
    }

    fn finish(&self, batch: &mut Batch, commit: &mut Commit) {
        commit.appends.extend(std::mem::take(&mut batch.appends).into_values());
        commit.merge(std::mem::take(&mut batch.writes));
    }

    fn committed(&self, Batch { mut instances, summaries, .. }: Batch) {
        for (instance, summary) in &summaries {
            if summary.as_ref().is_some_and(|summary| !matches!(summary.state, State::Running)) {
                self.waiters.wake(instance);
            }
        }
        instances.retain(|_, instance| instance.stage() == Stage::Running);
        trim(&mut instances);
        *self.kept.lock() = instances;
    }

    async fn discarding(&self, position: Position, commit: &mut Commit) -> Result<(), Error> {
        let record = Decoded::new(self.context.store.record_at(position).await?);
        let Ok(Some(instance)) = self.ordering_key(&record) else { return Ok(()) };
        let instance = record.tenant.key(instance);
        let summary = Summary::read(&*self.context.store, &instance).await?;
        if inputs::is_awaited(&record) && !matches!(summary, Some(Summary { state: State::Ended(..), .. })) {
            let cure = "mend the workflow's code and retry it, or end the instance";
            return Err(Error::Invalid(format!("its instance would wait for this record for ever; {cure}")));
        }
        if let Some(Summary { run_after, state: State::Stopped(at, _) }) = summary
            && at == position
        {
            let has_started = !self.context.store.stream(&instance, run_after, 1).await?.items.is_empty();
            let stage = if has_started { Stage::Running } else { Stage::NotStarted };
            Summary::write(running(run_after, stage).as_ref(), &instance, commit)?;
        }
        Ok(())
    }

    fn reloaded(&self) {
        drop(self.begin());
        self.waiters.wake_all();
    }

    fn waiters(&self) -> Option<Shared<Waiters>> {
        Some(self.waiters.clone())
    }
}

/// Keeps the instances in memory within their bounds. Those with the longest journals stay, since they would take the
/// longest to run again.
fn trim(instances: &mut Instances) {
    let bytes = |instance: &Instance| instance.process.ledger.size.bytes;
    if instances.len() <= MAX_KEPT && instances.values().map(bytes).sum::<usize>() <= MAX_KEPT_BYTES {
        return;
    }
    let mut all = Vec::from_iter(std::mem::take(instances));
    all.sort_by_key(|(_, instance)| std::cmp::Reverse(instance.process.ledger.size.entries));
    let mut room = MAX_KEPT_BYTES / 2;
    let fits = |(_, instance): &(_, Instance)| room.checked_sub(bytes(instance)).map(|left| room = left).is_some();
    instances.extend(all.into_iter().filter(fits).take(MAX_KEPT / 2));
}

#[cfg(test)]
mod tests {
    use super::ledger::JournalSize;
    use super::*;

    /// Trims instances whose journals have these numbers of entries and bytes. Gives the entries of those that stay.
    fn kept_of(sizes: impl IntoIterator<Item = (usize, usize)>) -> Vec<usize> {
        let definition = Shared::new(Definition {
            name: "idle",
            begin: |_, _, _| Err(Error::NotFound),
            sources: Vec::new(),
            commands: Vec::new(),
            signals: Vec::new(),
            children: Vec::new(),
        });
        let mut instances = Instances::new();
        for (entries, bytes) in sizes {
            let mut process = Process::new(definition.clone(), Vec::new(), Version::ZERO);
            process.ledger.size = JournalSize { entries, bytes };
            instances.insert(instances.len().to_be_bytes().into(), Instance { summary: None, process });
        }
        trim(&mut instances);
        instances.values().map(|instance| instance.process.ledger.size.entries).collect()
    }

    #[test]
    fn of_too_many_instances_the_half_with_the_longest_journals_stays_in_memory() {
        let small = |count: usize| kept_of((1..=count).map(|entries| (entries, 100)));
        assert_eq!(small(MAX_KEPT).len(), MAX_KEPT);
        assert_eq!(small(MAX_KEPT + 1), Vec::from_iter(MAX_KEPT / 2 + 2..=MAX_KEPT + 1));
    }

    #[test]
    fn of_too_many_bytes_the_longest_journals_that_fit_in_half_the_room_stay_in_memory() {
        let eighth = MAX_KEPT_BYTES / 8;
        assert_eq!(kept_of([(1, eighth), (2, 4 * eighth), (3, 3 * eighth)]), [1, 2, 3]);
        assert_eq!(kept_of([(1, eighth), (2, 4 * eighth + 1), (3, 3 * eighth)]), [1, 3]);
    }
}
