//! Turns one producer's events, which stand in the log as they came, into commands.
//!
//! A command's id is made from its event's place in the log, so handling an event again has no second effect. Events
//! are read only here, so a dead letter can be retried with better code.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicBool;

use bombay_runtime::platform::Shared;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::frame::Event;
use super::{Accepts, Commands, Inbound, InboxError, Published};
use crate::bus::answer;
use crate::bus::call::{Call, Details, Origin};
use crate::bus::router::Router;
use crate::bus::stream::Kind;
use crate::domain::codec;
use crate::domain::intents::Intent;
use crate::engine::consumer::dispatch::MAX_CHAIN;
use crate::engine::consumer::{Consumer, Delivery, Setback, by_lane};
use crate::engine::context::Core;
use crate::engine::guarded;
use crate::engine::record::{Body, caused_by};
use crate::store::port::{Commit, Record, Table};
use crate::{Error, Position, Timestamp};

/// The payload of a note that a message came in. Its field names are the stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct Arrived<Events = Vec<Event>> {
    pub(super) sequence: u64,
    pub(super) time: Timestamp,
    pub(super) events: Events,
}

/// One `impl Accepts`, which takes an event's body, its producer and its time.
pub(in crate::engine) type Acceptor =
    fn(&[u8], &'static str, Timestamp) -> Result<Result<Vec<Intent>, InboxError>, Error>;

pub(in crate::engine) fn acceptor<B: Accepts<E>, E: Published>() -> Acceptor {
    |body, from, time| {
        let mut commands = Commands::new();
        match B::accept(Inbound { event: codec::decode_as(body, E::NAME)?, from, time }, &mut commands) {
            Ok(()) => commands.collected.map(Ok),
            Err(failure) => Ok(Err(failure)),
        }
    }
}

pub(in crate::engine) fn consumer_name(producer: &str) -> String {
    format!("inbox:{producer}")
}

/// The key in `Table::Marks` of the position of a stream's last event that has taken effect.
fn mark(stream: &[u8]) -> Vec<u8> {
    [b"applied ", stream].concat()
}

pub(in crate::engine) struct Receiver {
    pub(in crate::engine) core: Shared<Core>,
    pub(in crate::engine) router: Shared<Router>,
    pub(in crate::engine) producer: &'static str,
    pub(in crate::engine) acceptors: BTreeMap<&'static str, Acceptor>,
}

#[derive(Default)]
pub(in crate::engine) struct Work {
    outcomes: HashMap<Position, Result<(), Setback>>,
    marks: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl From<InboxError> for Setback {
    fn from(failure: InboxError) -> Self {
        match failure {
            InboxError::Retry(reason) => Self::Failed(Error::Handler(reason)),
            InboxError::Park(reason) => Self::Held(reason),
            InboxError::Terminal(reason) => Self::Unwanted(reason),
        }
    }
}

/// `what` names the event or command that met `error`.
fn setback(what: &str, error: Error) -> Setback {
    match error.into() {
        Setback::Failed(panic @ Error::Panicked(_)) => Setback::Unwanted(format!("{what}: {panic}")),
        Setback::Failed(error) => Setback::Failed(Error::Handler(format!("{what}: {error}"))),
        setback => setback,
    }
}

impl Receiver {
    fn calls(&self, record: &Record) -> Result<Vec<Call>, Setback> {
        let Body { payload, metadata, .. } = Body::of(record)?;
        let Arrived { time, events, .. }: Arrived = codec::decode(&payload)?;
        let mut calls = Vec::new();
        for (number, Event { name, body }) in events.iter().enumerate() {
            // It may be known after the next deployment, so it is not passed over.
            let unknown = || Error::Handler(format!("the inbox does not accept `{name}` from `{}`", self.producer));
            let accept = self.acceptors.get(name.as_str()).ok_or_else(unknown)?;
            let intents = guarded(|| accept(body, self.producer, time))
                .map_err(|error| setback(&format!("`{name}`"), error))??;
            for (index, intent) in intents.into_iter().enumerate() {
                let Intent::Send { command, type_name, id, payload } = intent else { continue };
                let signature = self.router.by_type(command, type_name)?;
                calls.push(Call(Shared::new(Details {
                    stream: signature.kind.stream(signature.target, &id).into(),
                    signature,
                    payload,
                    // With the logical clock in it, the id stays unique outside this store too.
                    id: format!("inbox:{:x}-{}-{number}-{index}", metadata.hlc, record.position).into(),
                    origin: Origin::Inbox,
                    principal: None,
                    lineage: caused_by(record.position, &metadata),
                    after_hlc: metadata.hlc,
                    unclaimed: AtomicBool::new(false),
                    admitted: AtomicBool::new(false),
                })));
            }
        }
        if !calls.is_empty() && metadata.lineage.depth >= MAX_CHAIN {
            return Err(Setback::Unwanted(Error::ChainTooLong(MAX_CHAIN).to_string()));
        }
        Ok(calls)
    }

    /// A refusal is an answer, so the commands after it are still sent.
    async fn apply(&self, Delivery { record, is_retry, .. }: &Delivery) -> Result<(), Setback> {
        if *is_retry && self.is_overtaken(record).await? {
            return Err(Setback::Unwanted("a later event of the same key has taken effect; discard it".into()));
        }
        let mut outcome = Ok(());
        for call in self.calls(record)? {
            let Err(failure) = self.router.send(&call).await else { continue };
            let what = format!("`{}` to {} {}", call.name(), call.target(), call.target_id().escape_debug());
            match failure {
                answer::Failure::Refused(reason) => {
                    outcome = outcome.and(Err(Setback::Unwanted(format!("{what} was refused: {reason}"))));
                }
                answer::Failure::NotSent(error) | answer::Failure::Unknown(error) => {
                    return Err(setback(&what, error));
                }
            }
        }
        outcome
    }

    async fn is_overtaken(&self, record: &Record) -> Result<bool, Error> {
        let applied = self.core.store.get(Table::Marks, &mark(&record.stream)).await?;
        Ok(applied.map_or(Ok(Position::ZERO), |bytes| codec::decode(&bytes))? > record.position)
    }

    async fn apply_lane(&self, deliveries: Vec<&Delivery>) -> Vec<(Position, Result<(), Setback>)> {
        let mut outcomes = Vec::new();
        for delivery in deliveries {
            outcomes.push((delivery.record.position, self.apply(delivery).await));
            if matches!(outcomes.last(), Some((_, Err(_)))) {
                break;
            }
        }
        outcomes
    }
}

impl Consumer for Receiver {
    type Work = Work;

    const ACTS_OUTSIDE: bool = true;
    const COMMITS_LETTERS_FIRST: bool = true;

    fn lane(&self, record: &Record) -> Result<Option<Vec<u8>>, Error> {
        Ok(record.stream.starts_with(&Kind::Inbound.prefix(self.producer)).then(|| record.stream.clone()))
    }

    /// Applies all lanes at once, so that their commands share syncs.
    async fn prepare(&self, work: &mut Work, deliveries: &[&Delivery]) {
        let mut applying = Vec::new();
        for lane in by_lane(deliveries) {
            applying.push(self.apply_lane(lane));
        }
        work.outcomes.extend(join_all(applying).await.into_iter().flatten());
    }

    async fn handle(&self, work: &mut Work, delivery: &Delivery) -> Result<(), Setback> {
        let Record { position, stream, .. } = &delivery.record;
        match work.outcomes.remove(position) {
            Some(outcome) => outcome?,
            None => self.apply(delivery).await?,
        }
        work.marks.insert(mark(stream), codec::encode(position)?);
        Ok(())
    }

    fn finish(&self, work: &mut Work, commit: &mut Commit) {
        std::mem::take(&mut work.marks).into_iter().for_each(|(key, value)| commit.put(Table::Marks, key, value));
    }
}
