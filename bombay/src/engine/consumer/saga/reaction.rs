//! What one saga instance makes of one record: its new events, and the commands and deadlines that follow from them.

use bombay_runtime::platform;
use nexus::EventOf;

use super::handlers::Ending;
use super::{Change, SagaRunner};
use crate::bus::call::{Asker, ReplyTo};
use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::domain::intents::Intent;
use crate::domain::key::stored_key;
use crate::domain::saga::Reaction;
use crate::domain::tenant;
use crate::engine::consumer::reactor::stored_intent;
use crate::engine::consumer::{Delivery, HandleError};
use crate::engine::journal::call::{CallAnswer, CallOutcome, CallTerms, NewCall};
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::firing;
use crate::engine::journal::fold::{Deadline, Instance};
use crate::engine::journal::record::{Body, FiredDeadline, RefusedCommand, StoredCommand, StoredIntent};
use crate::store::port::Commit;
use crate::wiring::DeadlineHandler;
use crate::{Error, Intents, Metadata, Saga, StateOf, Timestamp};

/// The most deadlines of one instance that are handled between two events of the history that it follows.
const MAX_FOLLOWED_DEADLINES: usize = 100_000;

type Live<S> = Instance<StateOf<S>>;

/// What an instance has recorded for one record.
#[derive(Default)]
pub(super) struct Recording {
    pub(super) bodies: Vec<Vec<u8>>,
    /// The notes and time limits of its calls.
    pub(super) calls: Commit,
    /// Whether the record is history, for which no command is sent.
    is_quiet: bool,
    /// The deadlines that were handled without the timer. The next event cancels them, so that they do not fire again.
    handled: Vec<String>,
}

impl<S: Saga> SagaRunner<S> {
    /// Has the instance handle `delivery`. `change` is what it has recorded earlier in this batch.
    pub(super) async fn deliver(
        &self,
        mut live: Live<S>,
        delivery: &Delivery,
        change: Option<&Change>,
    ) -> Result<(Live<S>, Recording), HandleError> {
        let (record, cause) = (&delivery.record, &delivery.record.body()?.metadata);
        let mut recording = Recording { is_quiet: cause.is_backfilled(), ..Recording::default() };
        if let Some(followed) = delivery.followed {
            if record.position <= followed.until {
                recording.is_quiet = true;
                live = Box::pin(self.follow_deadlines(live, cause.time, delivery, change, &mut recording)).await?;
            } else if stream::parts(&record.stream)?.kind == StreamKind::Deadline {
                recording.is_quiet |= codec::decode::<FiredDeadline>(&record.body()?.payload)?.at <= followed.time;
            }
        }
        let events = self.react(&live, record)?;
        Ok((self.record_all(live, events, delivery, &mut recording)?, recording))
    }

    /// Handles the deadlines that would have fired by `time`, had the saga been running then.
    async fn follow_deadlines(
        &self,
        mut live: Live<S>,
        time: Timestamp,
        delivery: &Delivery,
        change: Option<&Change>,
        recording: &mut Recording,
    ) -> Result<Live<S>, HandleError> {
        let stored_version = change.map_or(live.info.version, |change| change.stored_version);
        for _ in 0..MAX_FOLLOWED_DEADLINES {
            let due = live.info.deadlines.iter().filter(|due| due.at <= time && !recording.handled.contains(&due.name));
            let Some(Deadline { name, at, set_by }) = due.min_by_key(|due| due.at).cloned() else { return Ok(live) };
            let unstored = set_by.get().checked_sub(stored_version.get() + 1).and_then(|index| {
                change.iter().flat_map(|change| &change.bodies).chain(&recording.bodies).nth(index as usize)
            });
            let setter = match unstored {
                Some(body) => Body::decode(body)?,
                None => firing::setter(&self.context, &delivery.ordering_key, &name, set_by).await?.1,
            };
            let events = Self::on_deadline(&live, &name, &firing::as_set(&name, set_by, setter.intents)?, at)?;
            recording.handled.push(name);
            live = self.record_all(live, events, delivery, recording)?;
        }
        Err(Error::TooMany(MAX_FOLLOWED_DEADLINES).into())
    }

    fn react(&self, live: &Live<S>, record: &Decoded) -> Result<Reaction<S>, HandleError> {
        let Body { name, payload, metadata, .. } = record.body()?;
        match stream::parts(&record.stream)?.kind {
            StreamKind::Deadline => Self::on_deadline(live, name, &codec::decode(payload)?, metadata.time),
            StreamKind::Answer => self.on_answer(live, codec::decode(payload)?, metadata.time),
            StreamKind::Refusal => {
                let RefusedCommand { command, reason, sent_by } = codec::decode(payload)?;
                let (asker, outcome) = (Asker::Event(sent_by), CallOutcome::Refused(reason));
                self.on_answer(live, CallAnswer { asker, command, outcome, is_late: false }, metadata.time)
            }
            _ => Ok((self.handlers.sources.require(record)?.react)(&live.state, record)),
        }
    }

    fn on_deadline(
        live: &Live<S>,
        name: &str,
        fired: &FiredDeadline,
        time: Timestamp,
    ) -> Result<Reaction<S>, HandleError> {
        // A deadline that was cancelled or replaced after it fired must not reach the saga.
        if !live.info.deadlines.iter().any(|pending| pending.name == name && pending.set_by == fired.set_by) {
            return Ok(Ok(Vec::new()));
        }
        let handler = DeadlineHandler::<S>::named(name);
        let handler = handler.ok_or_else(|| HandleError::Unknown(format!("no `#[deadline]` method takes `{name}`")))?;
        Ok((handler.react)(&live.state, &fired.payload, fired.at, time))
    }

    fn on_answer(&self, live: &Live<S>, answer: CallAnswer, time: Timestamp) -> Result<Reaction<S>, HandleError> {
        let (StoredCommand { target, command, .. }, ending) = (&answer.command, Ending::of(&answer.outcome));
        // A saga need not care that a command has succeeded, unless it has been told that the command was given up.
        let is_news = ending != Ending::Answered || answer.is_late;
        let late = if answer.is_late { " after it was given up" } else { "" };
        let unheard = |error: fn(String) -> HandleError, why: &str| match is_news {
            true => Err(error(format!("`{command}` {}{late}, and {why}", answer.outcome))),
            false => Ok(Ok(Vec::new())),
        };
        if !matches!(answer.asker, Asker::Event(sent_by) if live.info.ended_at < Some(sent_by)) {
            return unheard(HandleError::Unhandled, "the saga had finished");
        }
        let wanted = (self.router.by_name(target, command)?.type_id, ending);
        match self.handlers.endings.iter().find(|handler| (handler.command, handler.ending) == wanted) {
            Some(handler) => Ok((handler.react)(&live.state, answer, time)),
            None => unheard(HandleError::Unknown, &format!("no `#[{}]` method takes it", ending.marker())),
        }
    }

    fn record_all(
        &self,
        mut live: Live<S>,
        events: Reaction<S>,
        delivery: &Delivery,
        recording: &mut Recording,
    ) -> Result<Live<S>, Error> {
        for encoded in events? {
            let metadata = self.context.stamp_caused_by(delivery.record.position, &delivery.record.body()?.metadata);
            let (body, event) = Body::of_event(encoded, metadata);
            live = self.record(live, &delivery.ordering_key, body, &event, recording)?;
        }
        Ok(live)
    }

    /// Applies one of the saga's events, adds its intents (commands, deadlines, the saga's end) to the event's body, and
    /// returns the new state.
    fn record(
        &self,
        live: Live<S>,
        saga: &[u8],
        mut body: Body,
        event: &EventOf<S>,
        recording: &mut Recording,
    ) -> Result<Live<S>, Error> {
        let (mut live, key) = (live.apply(event), stored_key(stream::parts(saga)?.id)?);
        body.intents.extend(recording.handled.drain(..).map(StoredIntent::CancelDeadline));
        let collect = |thin| Intents::collect(|next| S::enrich(&live.state, &key, event, thin, next));
        for intent in S::intent_for(event).map_or(Ok(Vec::new()), collect)? {
            match intent {
                Intent::Send { .. } if recording.is_quiet => {}
                Intent::Send { command, type_name, id, payload, options } if S::ORDERED_BY_TARGET => {
                    let (signature, hlc) = (self.router.by_type(command, type_name)?, self.context.hlc.tick());
                    let give_up_at = options.timeout.map(|limit| body.metadata.time + limit);
                    let reply_to = ReplyTo {
                        sender: tenant::bare(saga).into(),
                        asker: Asker::Event(live.info.version),
                        give_up_at,
                    };
                    let call = NewCall {
                        // An effect may pass the id on to another system, so it is unique beyond this store.
                        id: format!("{}-{hlc:x}-{}", S::NAME, platform::random_u64() >> 32).into(),
                        command: StoredCommand::new(&signature, id, payload),
                        terms: CallTerms { reply_to, retry: options.retry },
                        signature,
                    };
                    call.store(&self.context, Metadata { hlc, ..body.metadata.clone() }, &mut recording.calls)?;
                }
                intent => self.add_intent(&live, intent, &mut body.intents)?,
            }
        }
        live.apply_intents(&body.intents);
        let format = self.context.store.format();
        if body.intents.iter().any(|intent| matches!(intent, StoredIntent::Send(_))) {
            body = body.with_id_seed(format);
        }
        recording.bodies.push(body.encode(format)?);
        Ok(live)
    }

    fn add_intent(&self, live: &Live<S>, intent: Intent, intents: &mut Vec<StoredIntent>) -> Result<(), Error> {
        let intent = stored_intent(&self.router, intent)?;
        if let StoredIntent::SetDeadline { name, .. } | StoredIntent::CancelDeadline(name) = &intent {
            let handler = DeadlineHandler::<S>::named(name);
            let former = handler.ok_or_else(|| Error::Wiring(format!("the deadline `{name}` has no handler")))?.was;
            // A deadline that is still pending under a former name is cancelled, or both would fire.
            let replaced = live.info.deadlines.iter().filter(|pending| former.contains(&&*pending.name));
            intents.extend(replaced.map(|pending| StoredIntent::CancelDeadline(pending.name.clone())));
        }
        intents.push(intent);
        Ok(())
    }
}
