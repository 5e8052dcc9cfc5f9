//! Runs a saga: this consumer is the one writer of its instances' streams.
//!
//! An instance's events, with their deadlines and commands, are committed together with the checkpoint that moves past
//! the record which caused them.
//! A batch's instances are loaded side by side, and a bounded number of them is kept for the next batches.

pub(crate) mod handlers;
mod reaction;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bombay_runtime::platform::{Mutex, Shared};
use futures_util::future::join_all;
use nexus::AggregateState;

use self::handlers::{Handlers, Source};
use self::reaction::Recording;
use super::options::History;
use super::{Consumer, Delivery, HandleError};
use crate::bus::stream::StreamKind;
use crate::engine::command::router::Router;
use crate::engine::context::EngineContext;
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::fold::{Deadline, Instance, OfSaga};
use crate::engine::journal::record::Body;
use crate::engine::journal::snapshot;
use crate::engine::panic_to_error;
use crate::engine::time::due::{DueEntry, DueTask};
use crate::store::port::{Append, Commit};
use crate::{Error, Position, Saga, StateOf, Version};

/// The instances that are kept between batches are dropped once they are more than this many.
const MAX_KEPT: usize = 2_048;

/// Instances by their streams.
type Instances<S> = HashMap<Vec<u8>, Instance<StateOf<S>>>;

pub(crate) struct SagaRunner<S: Saga> {
    context: Shared<EngineContext>,
    router: Shared<Router>,
    handlers: Handlers<S>,
    /// The prefixes of the names of the streams that hold this saga's fired deadlines, and how its commands have ended.
    notes: [Vec<u8>; 3],
    /// Instances as they are stored. They stay so, since this runner is their only writer until it reloads.
    kept: Mutex<Instances<S>>,
}

pub(crate) struct Batch<S: Saga> {
    /// The instances as the batch has left them so far. One whose handler has failed is missing, until it is rebuilt
    /// from the store and its `Change`.
    instances: Instances<S>,
    changes: BTreeMap<Vec<u8>, Change>,
    /// The records that are known to change nothing, whatever their instance has been through.
    ignored: BTreeSet<Position>,
    /// The notes and time limits of the calls that the instances have made.
    calls: Commit,
}

impl<S: Saga> Default for Batch<S> {
    fn default() -> Self {
        Self { instances: HashMap::new(), changes: BTreeMap::new(), ignored: BTreeSet::new(), calls: Commit::default() }
    }
}

/// What an instance has recorded in the current batch.
struct Change {
    stored_version: Version,
    stored_deadlines: Vec<Deadline>,
    deadlines: Vec<Deadline>,
    bodies: Vec<Vec<u8>>,
}

impl<S: Saga> SagaRunner<S> {
    pub(crate) fn new(context: Shared<EngineContext>, router: Shared<Router>, handlers: Handlers<S>) -> Self {
        Self {
            context,
            router,
            handlers,
            notes: [StreamKind::Deadline, StreamKind::Refusal, StreamKind::Answer].map(|kind| kind.prefix(S::NAME)),
            kept: Mutex::new(HashMap::new()),
        }
    }

    /// Whether the saga does nothing about `delivery`, where that can be told without loading its instance. That is so
    /// if the saga's state has no fields.
    fn ignores(&self, delivery: &Delivery) -> bool {
        let source = self.handlers.sources.of(&delivery.record).filter(|_| size_of::<StateOf<S>>() == 0);
        let react = |source: &Source<S>| panic_to_error(|| (source.react)(&StateOf::<S>::initial(), &delivery.record));
        source.is_some_and(|source| react(source).is_ok_and(|events| events.is_empty()))
    }

    async fn load(&self, saga: &[u8], change: Option<&Change>) -> Result<Instance<StateOf<S>>, Error> {
        let mut live = snapshot::load::<OfSaga<S>>(&*self.context.store, saga).await?;
        for body in change.iter().flat_map(|change| &change.bodies) {
            live = live.replay(&Body::decode(body)?)?;
        }
        Ok(live)
    }

    /// The bare stream of the instance that a record is routed to, if any.
    fn instance_of(&self, record: &Decoded) -> Result<Option<Vec<u8>>, Error> {
        let addressed = self.notes.iter().find_map(|prefix| record.bare_stream().strip_prefix(&prefix[..]));
        let key = match (addressed, self.handlers.sources.of(record)) {
            (Some(key), _) => Some(key.to_vec()),
            (None, Some(source)) => panic_to_error(|| (source.correlate)(record))?,
            (None, None) => None,
        };
        Ok(key.map(|key| StreamKind::Saga.stream(S::NAME, &key)))
    }
}

impl<S: Saga> Consumer for SagaRunner<S> {
    type Batch = Batch<S>;

    const FOLLOWING: History = History::Follow;

    fn ordering_key(&self, record: &Decoded) -> Result<Option<Vec<u8>>, Error> {
        self.instance_of(record)
    }

    fn begin(&self) -> Batch<S> {
        Batch { instances: std::mem::take(&mut self.kept.lock()), ..Batch::default() }
    }

    async fn prepare(&self, batch: &mut Batch<S>, deliveries: &[&Delivery]) {
        let mut missing = BTreeSet::new();
        for delivery in deliveries.iter().filter(|delivery| delivery.routing_error.is_none()) {
            if batch.instances.contains_key(&delivery.ordering_key) {
                continue;
            }
            if self.ignores(delivery) {
                batch.ignored.insert(delivery.record.position);
            } else {
                missing.insert(&delivery.ordering_key[..]);
            }
        }
        let loaded = join_all(missing.iter().map(|saga| self.load(saga, None))).await;
        // An instance that fails to load is tried again by `handle`, which reports the error for the right record.
        batch.instances.extend(missing.iter().zip(loaded).filter_map(|(saga, live)| Some((saga.to_vec(), live.ok()?))));
    }

    async fn handle(&self, batch: &mut Batch<S>, delivery: &Delivery) -> Result<(), HandleError> {
        let Delivery { record, ordering_key: saga, .. } = delivery;
        if batch.ignored.contains(&record.position) {
            return Ok(());
        }
        let (stream, live) = match batch.instances.remove_entry(saga) {
            Some(instance) => instance,
            None => (saga.clone(), self.load(saga, batch.changes.get(saga)).await?),
        };
        let (stored_version, stored_deadlines) = (live.info.version, live.info.deadlines.clone());
        let (live, Recording { mut bodies, calls, .. }) = self.deliver(live, delivery, batch.changes.get(saga)).await?;
        if !bodies.is_empty() {
            let unchanged = Change { stored_version, stored_deadlines, deadlines: Vec::new(), bodies: Vec::new() };
            let change = batch.changes.entry(saga.clone()).or_insert(unchanged);
            change.bodies.append(&mut bodies);
            change.deadlines.clone_from(&live.info.deadlines);
            batch.calls.merge(calls);
        }
        batch.instances.insert(stream, live);
        Ok(())
    }

    fn finish(&self, batch: &mut Batch<S>, commit: &mut Commit) {
        commit.merge(std::mem::take(&mut batch.calls));
        for (saga, changed) in &mut batch.changes {
            let (before, after) = (&changed.stored_deadlines, &changed.deadlines);
            before
                .iter()
                .filter(|deadline| !after.contains(deadline))
                .for_each(|gone| due(saga, gone).remove_in(commit));
            after.iter().filter(|deadline| !before.contains(deadline)).for_each(|new| due(saga, new).add_to(commit));
            commit.appends.push(Append {
                stream: saga.clone(),
                after: changed.stored_version,
                bodies: std::mem::take(&mut changed.bodies),
            });
        }
    }

    fn committed(&self, Batch { mut instances, changes, .. }: Batch<S>) {
        for saga in changes.keys() {
            if let Some(live) = instances.get_mut(saga) {
                snapshot::take_if_due::<OfSaga<S>>(&self.context, saga, live);
            }
        }
        if instances.len() <= MAX_KEPT {
            *self.kept.lock() = instances;
        }
    }

    fn reloaded(&self) {
        drop(self.begin());
    }
}

fn due<'a>(saga: &'a [u8], Deadline { name, at, set_by }: &'a Deadline) -> DueEntry<'a> {
    DueEntry { at: *at, task: DueTask::Deadline { saga, name, set_by: *set_by } }
}
