//! The inbox for one producer: turns its events, which `receive` has written to the log as they came, into commands.
//!
//! An event's body is decoded only here, so an event that became a dead letter can be retried after the code is mended.

use std::collections::BTreeMap;

use bombay_runtime::platform::Shared;
use serde::{Deserialize, Serialize};

use super::accept::{Accepts, Commands, Inbound, InboxError};
use super::frame::Event;
use super::publish::Published;
use crate::bus::call::{Call, Envelope, Origin};
use crate::bus::stream::StreamKind;
use crate::domain::codec;
use crate::domain::intents::Intent;
use crate::domain::order::Incarnation;
use crate::domain::tenant;
use crate::engine::command::router::Router;
use crate::engine::consumer::sending::{CommandSource, Undelivered, check_chain, send_in_order};
use crate::engine::consumer::{Delivery, HandleError};
use crate::engine::context::EngineContext;
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::inbound::APPLIED;
use crate::engine::journal::record::Body;
use crate::engine::panic_to_error;
use crate::store::port::{Commit, Record, Table};
use crate::{Error, Position, Timestamp};

/// The payload of the note that stores a received message. Its field names are the stored format.
#[derive(Serialize, Deserialize)]
pub(super) struct Arrived<Events = Vec<Event>> {
    pub(super) sequence: u64,
    pub(super) time: Timestamp,
    pub(super) events: Events,
}

/// A function that decodes an event and runs the application's `Accepts::accept` on it. Its arguments are the event's
/// body, its producer and its time.
pub(crate) type Acceptor = fn(&[u8], &'static str, Timestamp) -> Result<Result<Vec<Intent>, InboxError>, Error>;

pub(crate) fn acceptor<B: Accepts<E>, E: Published>() -> Acceptor {
    |body, from, time| {
        let mut commands = Commands::new();
        match B::accept(Inbound { event: codec::decode_as(body, E::NAME)?, from, time }, &mut commands) {
            Ok(()) => commands.collected.map(Ok),
            Err(failure) => Ok(Err(failure)),
        }
    }
}

pub(crate) fn consumer_name(producer: &str) -> String {
    format!("inbox:{producer}")
}

/// The key in `Table::Marks` of the position of a stream's last event that has taken effect.
fn mark(stream: &[u8]) -> Vec<u8> {
    tenant::about(APPLIED, stream)
}

pub(crate) struct InboxSource {
    pub(crate) context: Shared<EngineContext>,
    pub(crate) router: Shared<Router>,
    pub(crate) producer: &'static str,
    pub(crate) acceptors: BTreeMap<&'static str, Acceptor>,
}

impl From<InboxError> for HandleError {
    fn from(failure: InboxError) -> Self {
        match failure {
            InboxError::Retry(reason) => Self::Failed(Error::Handler(reason)),
            InboxError::Park(reason) => Self::Parked(reason),
            InboxError::Terminal(reason) => Self::Unhandled(reason),
        }
    }
}

/// As [`HandleError::naming`], but a panic is not retried.
fn name_in_error(what: &str, error: Error) -> HandleError {
    match error {
        Error::Panicked(_) => HandleError::Unhandled(format!("{what}: {error}")),
        error => HandleError::naming(what, error),
    }
}

fn describe(call: &Call) -> String {
    format!("`{}` to {} {}", call.name(), call.target(), call.target_id().escape_debug())
}

impl CommandSource for InboxSource {
    fn ordering_key(&self, record: &Decoded) -> Result<Option<Vec<u8>>, Error> {
        Ok(record
            .bare_stream()
            .starts_with(&StreamKind::Inbound.prefix(self.producer))
            .then(|| record.bare_stream().into()))
    }

    async fn send(&self, delivery: &Delivery, writes: &mut Commit) -> Result<(), HandleError> {
        let Delivery { record, incarnation, is_retry, .. } = delivery;
        if *is_retry && self.is_overtaken(record).await? {
            return Err(HandleError::Unhandled("a later event of the same key has taken effect; discard it".into()));
        }
        let (calls, mut first_refusal) = (self.calls(record, *incarnation)?, None);
        send_in_order(&self.router, delivery, calls.iter().cloned().map(Ok).collect(), |_, call, reason| {
            first_refusal.get_or_insert_with(|| format!("{} was refused: {reason}", describe(call)));
            Ok(())
        })
        .await
        .map_err(|Undelivered { index, error }| name_in_error(&describe(&calls[index]), error))?;
        if let Some(refusal) = first_refusal {
            return Err(HandleError::Unhandled(refusal));
        }
        writes.put(Table::Marks, mark(&record.stream), codec::encode(&record.position)?);
        Ok(())
    }
}

impl InboxSource {
    /// Runs the application's `accept` for each event in `record`, and returns the commands that it decides on.
    fn calls(&self, record: &Record, incarnation: Incarnation) -> Result<Vec<Call>, HandleError> {
        let body = Body::of(record)?;
        let (id_seed, Body { payload, metadata, .. }) = (body.id_seed(record.position), body);
        let Arrived { time, events, .. }: Arrived = codec::decode(&payload)?;
        let mut calls = Vec::new();
        for (number, Event { name, body }) in events.iter().enumerate() {
            // An unknown event is a failure and is not skipped, since the next deployment may know it.
            let unknown =
                || Error::Unreadable(format!("the event: the inbox does not accept `{name}` from `{}`", self.producer));
            let accept = self.acceptors.get(name.as_str()).ok_or_else(unknown)?;
            let intents = panic_to_error(|| accept(body, self.producer, time))
                .map_err(|error| name_in_error(&format!("`{name}`"), error))??;
            for (index, intent) in intents.into_iter().enumerate() {
                let Intent::Send { command, type_name, id: target_id, payload, .. } = intent else { continue };
                // The id includes the logical clock, so that it is unique beyond this store: an effect may pass it on
                // to another system.
                let id = format!("inbox:{:x}-{id_seed}-{number}-{index}", metadata.hlc).into();
                let envelope = Envelope::caused_by(record.position, &metadata, incarnation, Origin::Inbox, id);
                calls.push(Call::new(self.router.by_type(command, type_name)?, &target_id, payload, envelope));
            }
        }
        if !calls.is_empty() {
            check_chain(&metadata)?;
        }
        Ok(calls)
    }

    /// Whether a later event with the same key has taken effect, so that applying `record` would break their order.
    async fn is_overtaken(&self, record: &Record) -> Result<bool, Error> {
        let applied = self.context.store.get(Table::Marks, &mark(&record.stream)).await?;
        Ok(applied.map_or(Ok(Position::ZERO), |bytes| codec::decode(&bytes))? > record.position)
    }
}
