//! The one writer of a saga's instances.
//!
//! An instance's events, deadlines and commands commit with the checkpoint that passes their
//! cause. Instances are loaded for a batch and then let go, so an idle one costs no memory.

pub(in crate::engine) mod handlers;

use std::collections::BTreeMap;

use bombay_runtime::platform::Shared;

use self::handlers::Handlers;
use super::reactor::step;
use super::{Consumer, Delivery, Setback};
use crate::bus::router::Router;
use crate::bus::stream::{self, Kind};
use crate::domain::codec;
use crate::domain::key::stored_key;
use crate::domain::saga::Reaction;
use crate::engine::context::Core;
use crate::engine::due::{Due, Task};
use crate::engine::fold::{self, Deadline, Instance, OfSaga};
use crate::engine::record::{Body, Bounced, Fired, Step, caused_by};
use crate::engine::{guarded, snapshot};
use crate::store::port::{Append, Commit, Record};
use crate::wiring::DeadlineHandler;
use crate::{Error, Intents, Metadata, Saga, StateOf, Version};

pub(in crate::engine) struct SagaRunner<S: Saga> {
    core: Shared<Core>,
    router: Shared<Router>,
    handlers: Handlers<S>,
    deadline_notes: Vec<u8>,
    refusal_notes: Vec<u8>,
}

/// An instance that the batch has touched.
pub(in crate::engine) struct Touched<S: Saga> {
    /// `None` after a failure, until it is rebuilt from the store and `bodies`.
    live: Option<Instance<StateOf<S>>>,
    stored_version: Version,
    stored_deadlines: Vec<Deadline>,
    deadlines: Vec<Deadline>,
    bodies: Vec<Vec<u8>>,
}

impl<S: Saga> SagaRunner<S> {
    pub(in crate::engine) fn new(core: Shared<Core>, router: Shared<Router>, handlers: Handlers<S>) -> Self {
        Self {
            core,
            router,
            handlers,
            deadline_notes: Kind::Deadline.prefix(S::NAME),
            refusal_notes: Kind::Refusal.prefix(S::NAME),
        }
    }

    /// The stream of the instance that a record is routed to, if any.
    fn instance_of(&self, record: &Record) -> Result<Option<Vec<u8>>, Error> {
        let addressed = [&self.deadline_notes, &self.refusal_notes]
            .into_iter()
            .find_map(|prefix| record.stream.strip_prefix(&prefix[..]));
        let key = match (addressed, self.handlers.sources.of(record)) {
            (Some(key), _) => Some(key.to_vec()),
            (None, Some(source)) => guarded(|| (source.correlate)(record))?,
            (None, None) => None,
        };
        Ok(key.map(|key| Kind::Saga.stream(S::NAME, &key)))
    }

    fn react(&self, live: &Instance<StateOf<S>>, record: &Record, body: &Body) -> Result<Reaction<S>, Setback> {
        let (state, time) = (&live.state, body.metadata.time);
        match stream::parts(&record.stream)?.kind {
            Kind::Deadline => {
                let fired: Fired = codec::decode(&body.payload)?;
                if !live
                    .standing
                    .deadlines
                    .iter()
                    .any(|pending| pending.name == body.name && pending.set_by == fired.set_by)
                {
                    return Ok(Ok(Vec::new()));
                }
                let handler = DeadlineHandler::<S>::named(&body.name);
                let handler = handler
                    .ok_or_else(|| Setback::Unwanted(format!("no `#[deadline]` method takes `{}`", body.name)))?;
                Ok((handler.react)(state, &fired.payload, fired.at, time))
            }
            Kind::Refusal => {
                let bounced: Bounced = codec::decode(&body.payload)?;
                let unwanted = |why: &str| {
                    Setback::Unwanted(format!("`{}` was refused ({}), and {why}", body.name, bounced.reason))
                };
                if live.standing.ended_at.is_some_and(|finished| finished >= bounced.sent_by) {
                    return Err(unwanted("the saga had finished"));
                }
                let command = self.router.by_name(&bounced.order.target, &bounced.order.command)?.type_id;
                let handler = self.handlers.refusals.iter().find(|handler| handler.command == command);
                Ok((handler.ok_or_else(|| unwanted("no `#[refused]` method takes it"))?.react)(state, &bounced, time))
            }
            _ => Ok((self.handlers.sources.require(record)?.react)(state, record)),
        }
    }

    /// Applies one of the saga's events, and stores what follows from it in the event's body.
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
                let step = step(&self.router, intent)?;
                if let Step::SetDeadline { name, .. } | Step::CancelDeadline(name) = &step {
                    let handler = DeadlineHandler::<S>::named(name);
                    let former =
                        handler.ok_or_else(|| Error::Wiring(format!("the deadline `{name}` has no handler")))?.was;
                    let replaced = live.standing.deadlines.iter().filter(|pending| former.contains(&&*pending.name));
                    body.steps.extend(replaced.map(|pending| Step::CancelDeadline(pending.name.clone())));
                }
                body.steps.push(step);
            }
        }
        live.follow(&body.steps);
        Ok((live, codec::encode(&body)?))
    }

    fn stamp(&self, record: &Record, cause: &Metadata) -> Metadata {
        self.core.stamp(caused_by(record.position, cause), cause.hlc)
    }
}

impl<S: Saga> Consumer for SagaRunner<S> {
    type Work = BTreeMap<Vec<u8>, Touched<S>>;

    fn lane(&self, record: &Record) -> Result<Option<Vec<u8>>, Error> {
        self.instance_of(record)
    }

    async fn handle(&self, work: &mut Self::Work, Delivery { record, lane, .. }: &Delivery) -> Result<(), Setback> {
        let (mut live, mut touched) = match work.get_mut(lane).and_then(|touched| touched.live.take()) {
            Some(live) => (live, work.get_mut(lane)),
            None => {
                let mut live = fold::load::<OfSaga<S>>(&*self.core.store, lane).await?;
                for body in work.get(lane).iter().flat_map(|touched| &touched.bodies) {
                    live = live.replay(&codec::decode(body)?)?;
                }
                (live, work.get_mut(lane))
            }
        };
        let cause = Body::of(record)?;
        let events = self.react(&live, record, &cause)??;
        if events.is_empty() && touched.is_none() {
            return Ok(());
        }
        let (stored_version, stored_deadlines) = (live.standing.version, live.standing.deadlines.clone());
        let key = stored_key(stream::parts(lane)?.id)?;
        let mut bodies = Vec::new();
        for encoded in events {
            let (body, event) = Body::of_event(encoded, self.stamp(record, &cause.metadata));
            let (after, bytes) = self.record(live, &key, body, &event)?;
            live = after;
            bodies.push(bytes);
        }
        let touched = match touched.take() {
            Some(touched) => touched,
            None => work.entry(lane.clone()).or_insert(Touched {
                live: None,
                stored_version,
                stored_deadlines,
                deadlines: Vec::new(),
                bodies: Vec::new(),
            }),
        };
        touched.bodies.append(&mut bodies);
        touched.deadlines.clone_from(&live.standing.deadlines);
        touched.live = Some(live);
        Ok(())
    }

    fn finish(&self, work: &mut Self::Work, commit: &mut Commit) {
        for (saga, touched) in work {
            let (before, after) = (&touched.stored_deadlines, &touched.deadlines);
            before
                .iter()
                .filter(|deadline| !after.contains(deadline))
                .for_each(|gone| due(saga, gone).remove_in(commit));
            after.iter().filter(|deadline| !before.contains(deadline)).for_each(|new| due(saga, new).add_to(commit));
            commit.appends.push(Append {
                stream: saga.clone(),
                after: touched.stored_version,
                bodies: std::mem::take(&mut touched.bodies),
            });
        }
    }

    fn committed(&self, work: Self::Work) {
        for (saga, touched) in work {
            if let Some(mut live) = touched.live {
                snapshot::consider::<OfSaga<S>>(&self.core, &saga, &mut live);
            }
        }
    }
}

fn due<'a>(saga: &'a [u8], Deadline { name, at, set_by }: &'a Deadline) -> Due<'a> {
    Due { at: *at, task: Task::Deadline { saga, name, set_by: *set_by } }
}
