//! Runs a saga: this consumer is the one writer of its instances' streams.
//!
//! An instance's events, with their deadlines and commands, are committed together with the checkpoint that moves past
//! the record which caused them.
//! Instances are loaded for one batch and then dropped, so an idle one costs no memory.

pub(crate) mod handlers;

use std::collections::BTreeMap;

use bombay_runtime::platform::Shared;

use self::handlers::Handlers;
use super::reactor::stored_intent;
use super::{Consumer, Delivery, HandleError};
use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::domain::key::stored_key;
use crate::domain::saga::Reaction;
use crate::engine::command::router::Router;
use crate::engine::context::EngineContext;
use crate::engine::journal::fold::{Deadline, Instance, OfSaga};
use crate::engine::journal::record::{Body, FiredDeadline, RefusedCommand, StoredIntent};
use crate::engine::journal::snapshot;
use crate::engine::panic_to_error;
use crate::engine::time::due::{DueEntry, DueTask};
use crate::store::port::{Append, Commit, Record};
use crate::wiring::DeadlineHandler;
use crate::{Error, Intents, Saga, StateOf, Version};

pub(crate) struct SagaRunner<S: Saga> {
    context: Shared<EngineContext>,
    router: Shared<Router>,
    handlers: Handlers<S>,
    /// The prefixes of the names of the streams that hold this saga's fired deadlines, and its refused commands.
    deadline_notes: Vec<u8>,
    refusal_notes: Vec<u8>,
}

/// An instance that has recorded events in the current batch.
pub(crate) struct ChangedInstance<S: Saga> {
    /// The instance's state. It is `None` after a handler has failed, until it is rebuilt from the store and `bodies`.
    live: Option<Instance<StateOf<S>>>,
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
            deadline_notes: StreamKind::Deadline.prefix(S::NAME),
            refusal_notes: StreamKind::Refusal.prefix(S::NAME),
        }
    }

    /// The stream of the instance that a record is routed to, if any.
    fn instance_of(&self, record: &Record) -> Result<Option<Vec<u8>>, Error> {
        let addressed = [&self.deadline_notes, &self.refusal_notes]
            .into_iter()
            .find_map(|prefix| record.stream.strip_prefix(&prefix[..]));
        let key = match (addressed, self.handlers.sources.of(record)) {
            (Some(key), _) => Some(key.to_vec()),
            (None, Some(source)) => panic_to_error(|| (source.correlate)(record))?,
            (None, None) => None,
        };
        Ok(key.map(|key| StreamKind::Saga.stream(S::NAME, &key)))
    }

    fn react(&self, live: &Instance<StateOf<S>>, record: &Record, body: &Body) -> Result<Reaction<S>, HandleError> {
        let (state, time) = (&live.state, body.metadata.time);
        match stream::parts(&record.stream)?.kind {
            StreamKind::Deadline => {
                let fired: FiredDeadline = codec::decode(&body.payload)?;
                // A deadline that was cancelled or replaced after it fired must not reach the saga.
                if !live
                    .info
                    .deadlines
                    .iter()
                    .any(|pending| pending.name == body.name && pending.set_by == fired.set_by)
                {
                    return Ok(Ok(Vec::new()));
                }
                let handler = DeadlineHandler::<S>::named(&body.name);
                let handler = handler
                    .ok_or_else(|| HandleError::Unknown(format!("no `#[deadline]` method takes `{}`", body.name)))?;
                Ok((handler.react)(state, &fired.payload, fired.at, time))
            }
            StreamKind::Refusal => {
                let refused: RefusedCommand = codec::decode(&body.payload)?;
                let reason = |why: &str| format!("`{}` was refused ({}), and {why}", body.name, refused.reason);
                if live.info.ended_at.is_some_and(|finished| finished >= refused.sent_by) {
                    return Err(HandleError::Unhandled(reason("the saga had finished")));
                }
                let command = self.router.by_name(&refused.command.target, &refused.command.command)?.type_id;
                let handler = self.handlers.refusals.iter().find(|handler| handler.command == command);
                let handler = handler.ok_or_else(|| HandleError::Unknown(reason("no `#[refused]` method takes it")))?;
                Ok((handler.react)(state, &refused, time))
            }
            _ => Ok((self.handlers.sources.require(record)?.react)(state, record)),
        }
    }

    /// Applies one of the saga's events, and adds its intents (commands, deadlines, the saga's end) to the event's
    /// body. Returns the new state and the encoded body.
    fn record(
        &self,
        live: Instance<StateOf<S>>,
        key: &S::CorrelationKey,
        mut body: Body,
        event: &nexus::EventOf<S>,
    ) -> Result<(Instance<StateOf<S>>, Vec<u8>), Error> {
        let mut live = live.apply(event);
        if let Some(thin) = S::intent_for(event) {
            for intent in Intents::collect(|next| S::enrich(&live.state, key, event, thin, next))? {
                let intent = stored_intent(&self.router, intent)?;
                if let StoredIntent::SetDeadline { name, .. } | StoredIntent::CancelDeadline(name) = &intent {
                    let handler = DeadlineHandler::<S>::named(name);
                    let former =
                        handler.ok_or_else(|| Error::Wiring(format!("the deadline `{name}` has no handler")))?.was;
                    // A deadline that is still pending under a former name is cancelled, or both would fire.
                    let replaced = live.info.deadlines.iter().filter(|pending| former.contains(&&*pending.name));
                    body.intents.extend(replaced.map(|pending| StoredIntent::CancelDeadline(pending.name.clone())));
                }
                body.intents.push(intent);
            }
        }
        live.apply_intents(&body.intents);
        if body.intents.iter().any(|intent| matches!(intent, StoredIntent::Send(_))) {
            body = body.with_id_seed(self.context.store.format());
        }
        Ok((live, codec::encode(&body)?))
    }
}

impl<S: Saga> Consumer for SagaRunner<S> {
    type Batch = BTreeMap<Vec<u8>, ChangedInstance<S>>;

    fn ordering_key(&self, record: &Record) -> Result<Option<Vec<u8>>, Error> {
        self.instance_of(record)
    }

    async fn handle(&self, batch: &mut Self::Batch, delivery: &Delivery) -> Result<(), HandleError> {
        let Delivery { record, ordering_key: saga, .. } = delivery;
        let (mut live, mut changed) = match batch.get_mut(saga).and_then(|changed| changed.live.take()) {
            Some(live) => (live, batch.get_mut(saga)),
            None => {
                let mut live = snapshot::load::<OfSaga<S>>(&*self.context.store, saga).await?;
                for body in batch.get(saga).iter().flat_map(|changed| &changed.bodies) {
                    live = live.replay(&codec::decode(body)?)?;
                }
                (live, batch.get_mut(saga))
            }
        };
        let cause = Body::of(record)?;
        let events = self.react(&live, record, &cause)??;
        if events.is_empty() && changed.is_none() {
            return Ok(());
        }
        let (stored_version, stored_deadlines) = (live.info.version, live.info.deadlines.clone());
        let key = stored_key(stream::parts(saga)?.id)?;
        let mut bodies = Vec::new();
        for encoded in events {
            let (body, event) = Body::of_event(encoded, self.context.stamp_caused_by(record.position, &cause.metadata));
            let (after, bytes) = self.record(live, &key, body, &event)?;
            live = after;
            bodies.push(bytes);
        }
        let changed = match changed.take() {
            Some(changed) => changed,
            None => batch.entry(saga.clone()).or_insert(ChangedInstance {
                live: None,
                stored_version,
                stored_deadlines,
                deadlines: Vec::new(),
                bodies: Vec::new(),
            }),
        };
        changed.bodies.append(&mut bodies);
        changed.deadlines.clone_from(&live.info.deadlines);
        changed.live = Some(live);
        Ok(())
    }

    fn finish(&self, batch: &mut Self::Batch, commit: &mut Commit) {
        for (saga, changed) in batch {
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

    fn committed(&self, batch: Self::Batch) {
        for (saga, changed) in batch {
            if let Some(mut live) = changed.live {
                snapshot::take_if_due::<OfSaga<S>>(&self.context, &saga, &mut live);
            }
        }
    }
}

fn due<'a>(saga: &'a [u8], Deadline { name, at, set_by }: &'a Deadline) -> DueEntry<'a> {
    DueEntry { at: *at, task: DueTask::Deadline { saga, name, set_by: *set_by } }
}
