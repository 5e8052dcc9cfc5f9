//! Idempotency records: a command's id and first answer, by which a repeat is recognised and given the same answer.
//!
//! A record is stored in the same commit as the command's events, so neither can exist without the other.

use std::collections::HashSet;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use crate::bus::answer::{Failure, Outcome, StoredRefusal};
use crate::bus::call::{Call, Origin};
use crate::domain::codec;
use crate::domain::digest::{Digest, Lists};
use crate::engine::context::EngineContext;
use crate::engine::time::due::{DueEntry, DueTask};
use crate::store::port::{Commit, Table};
use crate::{Error, Position, Reason, Receipt, Version};

/// How a command was answered. Its variants are the stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Answer {
    /// The stream's version just after the command, and how many events the command recorded.
    Accepted(Version, u32),
    Refused(Reason<StoredRefusal>),
}

/// An idempotency record as it is stored: the command's name, a hash of its type's structure, the digest of its
/// content, and its answer.
#[derive(Serialize, Deserialize)]
struct StoredRecord(String, u32, Digest, Answer);

/// The idempotency record of one call, to look up or to store.
pub(crate) struct IdempotencyRecord {
    /// The record's key in the store: the length of the target's stream name, that name, a byte for who chose the id,
    /// and the command's id.
    pub(crate) key: Vec<u8>,
}

/// How long an idempotency record is kept.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Retention {
    Forever,
    /// For as long as `Options::remember_commands_for` says.
    Limited,
}

/// The target's stream name, from the key of an idempotency record.
pub(super) fn stream_of(key: &[u8]) -> &[u8] {
    key.split_first_chunk().and_then(|(length, rest)| rest.get(..u16::from_be_bytes(*length).into())).unwrap_or(key)
}

fn digest_of(call: &Call) -> Result<Digest, Error> {
    Digest::of(call.payload(), Lists::Ordered)
}

/// What [`IdempotencyRecord::first_outcome`] finds.
pub(crate) type FirstOutcome = Result<Option<Outcome>, Error>;

/// Looks up the `calls` to one target side by side. A call that has the id of an earlier one is left out, since that
/// one may yet be stored.
pub(crate) async fn first_outcomes(context: &EngineContext, calls: Vec<Option<Call>>) -> Vec<Option<FirstOutcome>> {
    let mut ids = HashSet::with_capacity(calls.len());
    let firsts: Vec<_> = calls.iter().map(|call| call.as_ref().filter(|call| ids.insert(call.id()))).collect();
    let mut lookups = Vec::with_capacity(firsts.len());
    for call in firsts {
        lookups.push(async move { Some(IdempotencyRecord::of(call?).first_outcome(context, call?).await) });
    }
    join_all(lookups).await
}

impl IdempotencyRecord {
    pub(crate) fn of(call: &Call) -> Self {
        // Callers' ids are kept apart from those that Bombay generates, so that a caller cannot use up a saga's id.
        let namespace = if call.origin() == Origin::Caller { b'c' } else { b'b' };
        let (stream, id) = (call.stream(), call.id().as_str().as_bytes());
        Self { key: [&(stream.len() as u16).to_be_bytes()[..], stream, &[namespace], id].concat() }
    }

    /// The first outcome, if the command is a repeat. It fails if the id was used for a different command.
    pub(crate) async fn first_outcome(&self, context: &EngineContext, call: &Call) -> FirstOutcome {
        if call.take_id_is_new() {
            return Ok(None);
        }
        let incarnation = context.incarnation();
        let outcome = self.stored_outcome(context, call).await?;
        if outcome.is_none() {
            return Ok(None);
        }
        Ok(match context.confirm(incarnation).await {
            Ok(()) => outcome,
            Err(Error::Conflict) => return Err(Error::Conflict),
            // The first copy may well last, so the sender must not be told that nothing has happened.
            Err(cause) => Some(Err(Failure::Unknown(cause))),
        })
    }

    async fn stored_outcome(&self, context: &EngineContext, call: &Call) -> Result<Option<Outcome>, Error> {
        let Some(bytes) = context.store.get(Table::Claims, &self.key).await? else { return Ok(None) };
        let StoredRecord(command, shape, digest, answer) = codec::decode(&bytes)?;
        // Once the command's type has changed, the same command encodes differently, so only its name can be compared.
        let signature = call.signature();
        if (digest != digest_of(call)? && shape == signature.shape) || !signature.is_named(&command) {
            return Err(Error::IdReused(call.id().to_string()));
        }
        let (version, events) = match answer {
            Answer::Refused(reason) => return Ok(Some(Err(Failure::Refused(reason)))),
            Answer::Accepted(version, events) => (version, events),
        };
        let event = match version.get().checked_sub(1) {
            Some(before) => context.store.stream(call.stream(), Version::new(before), 1).await?.items.pop(),
            None => None,
        };
        let position = event.map_or(Position::ZERO, |event| event.position);
        Ok(Some(Ok(Receipt { stream: call.stream().clone(), version, position, events, repeat: true })))
    }

    /// Adds the record, with the command's `answer`, to `commit`.
    pub(crate) fn store(
        self,
        context: &EngineContext,
        call: &Call,
        answer: Answer,
        retention: Retention,
        commit: &mut Commit,
    ) -> Result<(), Error> {
        let value = codec::encode(&StoredRecord(call.name().into(), call.signature().shape, digest_of(call)?, answer))?;
        if retention == Retention::Limited {
            let at = context.clock.now() + context.remember_for;
            DueEntry { at, task: DueTask::ExpireIdempotencyRecord(&self.key) }.add_to(commit);
        }
        if context.unseen_writes.are_possible() {
            // Another copy of the command may have been committed since the lookup. Then this commit must conflict.
            commit.expect(Table::Claims, self.key.clone(), None);
        }
        commit.put(Table::Claims, self.key, value);
        Ok(())
    }
}
