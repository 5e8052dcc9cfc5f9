//! Idempotency records: a command's id and first answer, by which a repeat is recognised and given the same answer.
//!
//! A record is stored in the same commit as the command's events, so neither can exist without the other. The record
//! of a saga's or workflow's [call](super::call) can also say that the call has begun, or has been given up.

use std::collections::HashSet;

use futures_util::future::{join_all, try_join_all};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::call::{self, CallOutcome};
use crate::bus::answer::{Failure, Outcome, StoredRefusal};
use crate::bus::call::{Call, Origin};
use crate::bus::stream::StreamId;
use crate::domain::codec;
use crate::domain::digest::Digest;
use crate::domain::personal::stored;
use crate::domain::tenant;
use crate::engine::context::EngineContext;
use crate::engine::time::due::{DueEntry, DueTask};
use crate::store::port::{Cell, Commit, Table};
use crate::{CommandId, Error, Position, Reason, Receipt, Version};

/// What the id of a command from another service starts with.
pub(crate) const FROM_SERVICE: &str = "service:";

/// How a command was answered. Its variants are the stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Answer {
    /// The stream's version just after the command, and how many events the command recorded.
    Accepted(Version, u32),
    Refused(Reason<StoredRefusal>),
    /// What an effect's handler has returned, encoded. It is only in format 2.
    Returned(#[serde(with = "serde_bytes")] Vec<u8>),
    /// What `Accepted` holds, for each command of a transaction. It is only in format 2.
    Committed(Vec<(Version, u32)>),
}

impl Answer {
    /// The answer of an effect that has returned the encoded `value`.
    pub(crate) fn returning(value: Vec<u8>) -> Self {
        if value.is_empty() { Self::Accepted(Version::ZERO, 0) } else { Self::Returned(value) }
    }

    /// The encoding of the application's value or refusal, if the answer has one.
    pub(crate) fn content(&mut self) -> &mut [u8] {
        match self {
            Self::Returned(value) | Self::Refused(Reason::Domain(StoredRefusal { payload: value, .. })) => value,
            _ => &mut [],
        }
    }

    /// The answer as its sender gets it. `position` is that of the stream's event at the answer's version.
    pub(crate) fn into_outcome(self, stream: &StreamId, position: Position, repeat: bool) -> Outcome {
        let receipt = Receipt { position, repeat, ..Receipt::without_events(stream) };
        match self {
            Self::Accepted(version, events) => Ok(Receipt { version, events, ..receipt }),
            Self::Returned(value) => Ok(Receipt { value: value.into(), ..receipt }),
            Self::Committed(_) => Ok(receipt),
            Self::Refused(reason) => Err(Failure::Refused(reason)),
        }
    }
}

/// How far a call without an answer has got.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unanswered {
    /// Nothing is stored for it.
    New,
    /// An effect's handler has been started for it.
    Begun,
    GivenUp,
}

impl Unanswered {
    /// What is stored in place of the idempotency record: nothing, or a CBOR text.
    pub(super) fn stored(self) -> Option<&'static [u8]> {
        match self {
            Self::New => None,
            Self::Begun => Some(b"\x65begun"),
            Self::GivenUp => Some(b"\x68given up"),
        }
    }

    /// `None` if `stored` is an answer.
    pub(super) fn of(stored: Option<&[u8]>) -> Option<Self> {
        [Self::New, Self::Begun, Self::GivenUp].into_iter().find(|state| state.stored() == stored)
    }
}

/// What the store has for a command's id.
pub(crate) enum Found {
    Unanswered(Unanswered),
    Answered(Outcome),
}

/// An idempotency record as it is stored: the command's name, a hash of its type's structure, the digest of its
/// content, and its answer.
#[derive(Serialize, Deserialize)]
struct StoredRecord(String, u32, Digest, Answer);

/// The idempotency record of a transaction as it is stored. Each command has a hash of its bare stream name, and then
/// what a [`StoredRecord`] has before its answer.
#[derive(Serialize, Deserialize)]
struct StoredTransaction(Vec<(u64, String, u32, Digest)>, Answer);

/// The idempotency record of one call, to look up or to store.
pub(crate) struct IdempotencyRecord {
    /// The record's key in the store: its tenant's prefix, the length of the target's bare stream name, that name, a
    /// byte for who chose the id, and the command's id.
    pub(crate) key: Vec<u8>,
}

/// How long an idempotency record is kept.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Retention {
    Forever,
    /// For as long as `Options::remember_commands_for` says.
    Limited,
}

/// The target's bare stream name, from the key of an idempotency record.
pub(super) fn stream_of(key: &[u8]) -> &[u8] {
    let parts = tenant::bare(key).split_first_chunk();
    parts.and_then(|(length, rest)| rest.get(..u16::from_be_bytes(*length).into())).unwrap_or(key)
}

/// Whether the record is that of an accepted command from another service. That may not have got its answer, and must not
/// take the command for refused when it sends it again.
pub(crate) fn outlives_purge(key: &[u8], stored: &[u8]) -> bool {
    let id = tenant::bare(key).get(size_of::<u16>() + stream_of(key).len()..).and_then(|rest| rest.strip_prefix(b"b"));
    id.is_some_and(|id| id.starts_with(FROM_SERVICE.as_bytes()))
        && matches!(codec::decode(stored), Ok(StoredRecord(.., Answer::Accepted(..))))
}

fn hash_of_target(call: &Call) -> u64 {
    xxh3_64(tenant::bare(call.stream()))
}

fn digest_of(call: &Call) -> Result<Digest, Error> {
    Digest::of_command(call.payload())
}

/// What is found for a command that is no repeat. A caller is told if its personal values cannot be stored. Any other
/// sender goes on with them erased.
fn new_command(call: &Call) -> Result<Found, Error> {
    let is_from_caller = call.origin() == Origin::Caller && call.envelope().time.is_none();
    if is_from_caller && call.payloads().any(stored::has_dropped) {
        return Err(Error::Forgotten);
    }
    Ok(Found::Unanswered(Unanswered::New))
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
        Self::new(call.stream(), if call.origin() == Origin::Caller { b'c' } else { b'b' }, call.id().as_str())
    }

    /// The record of a command to `target` whose id Bombay has generated.
    pub(crate) fn generated(target: &[u8], id: &CommandId) -> Self {
        Self::new(target, b'b', id.as_str())
    }

    /// The record of the start of the workflow instance with the stream `instance`. It has one, whatever the id.
    pub(crate) fn of_start(instance: &[u8]) -> Self {
        Self::new(instance, b's', "")
    }

    /// What the keys of the records of all commands to `target` start with.
    pub(crate) fn prefix_of(target: &[u8]) -> Vec<u8> {
        let mut key = Self::new(target, 0, "").key;
        key.pop();
        key
    }

    fn new(stream: &[u8], namespace: u8, id: &str) -> Self {
        let (prefix, stream) = tenant::split(stream);
        Self { key: [prefix, &(stream.len() as u16).to_be_bytes(), stream, &[namespace], id.as_bytes()].concat() }
    }

    /// The first outcome, if the command is a repeat or has been given up. It fails if the id was used for a different
    /// command.
    pub(crate) async fn first_outcome(&self, context: &EngineContext, call: &Call) -> FirstOutcome {
        Ok(match self.look_up(context, call).await? {
            Found::Answered(outcome) => Some(outcome),
            Found::Unanswered(Unanswered::GivenUp) => Some(Err(Error::GivenUp.into())),
            Found::Unanswered(_) => None,
        })
    }

    pub(crate) async fn look_up(&self, context: &EngineContext, call: &Call) -> Result<Found, Error> {
        if call.take_id_is_new() {
            return new_command(call);
        }
        let incarnation = context.incarnation();
        let stored = context.store.get(Table::Claims, &self.key).await?;
        if let Some(state) = Unanswered::of(stored.as_deref()) {
            return if state == Unanswered::New { new_command(call) } else { Ok(Found::Unanswered(state)) };
        }
        let outcome = stored_outcome(context, call, &stored.unwrap_or_default()).await?;
        Ok(Found::Answered(match context.confirm(incarnation).await {
            Ok(()) => outcome,
            Err(Error::Conflict) => return Err(Error::Conflict),
            // The first copy may well last, so the sender must not be told that nothing has happened.
            Err(cause) => Err(Failure::Unknown(cause)),
        }))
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
        if call.envelope().reply_to.is_some() {
            return self.answer_call(context, call, answer, Unanswered::New, commit);
        }
        let value = encode(call, answer)?;
        // An import may be run again at any time, and must not then decide a refused command against a later state.
        let is_imported = call.origin() == Origin::Caller && call.envelope().time.is_some();
        // Another service may be down for any time before it sends its command again.
        let is_from_service = call.origin() == Origin::Service;
        if retention == Retention::Limited && !is_imported && !is_from_service {
            let at = call.envelope().time.unwrap_or_default().max(context.now()) + context.remember_for;
            DueEntry { at, task: DueTask::ExpireIdempotencyRecord(&self.key) }.add_to(commit);
        }
        if context.unseen_writes.are_possible() || is_from_service {
            // Another copy of the command may have been answered since the lookup. Then this commit must conflict.
            commit.expect(Table::Claims, self.key.clone(), None);
        }
        commit.put(Table::Claims, self.key, value);
        Ok(())
    }

    /// Adds to `commit` the record of a call, and the note that tells its sender. The commit conflicts unless the call
    /// is still in the state `was`. The record never expires, since it alone keeps the sender from being told twice.
    pub(crate) fn answer_call(
        self,
        context: &EngineContext,
        call: &Call,
        answer: Answer,
        was: Unanswered,
        commit: &mut Commit,
    ) -> Result<(), Error> {
        let outcome = match &answer {
            Answer::Accepted(..) | Answer::Committed(_) => CallOutcome::Returned(Vec::new()),
            Answer::Returned(value) => CallOutcome::Returned(value.clone()),
            Answer::Refused(reason) => CallOutcome::Refused(reason.clone()),
        };
        let value = encode(call, answer)?;
        call::reply(context, call, outcome, was == Unanswered::GivenUp, commit)?;
        self.replace(was, Some(value), commit);
        Ok(())
    }

    /// Moves a call from the state `was` to the state `now` in `commit`, which conflicts if it is in another by then.
    pub(crate) fn advance(self, was: Unanswered, now: Unanswered, commit: &mut Commit) {
        self.replace(was, now.stored().map(Into::into), commit);
    }

    fn replace(self, was: Unanswered, value: Option<Vec<u8>>, commit: &mut Commit) {
        commit.expect(Table::Claims, self.key.clone(), was.stored().map(Into::into));
        commit.writes.push(Cell { table: Table::Claims, key: self.key, value });
    }
}

fn encode(call: &Call, answer: Answer) -> Result<Vec<u8>, Error> {
    if !call.is_transaction() {
        return codec::encode(&StoredRecord(call.name().into(), call.signature().shape, digest_of(call)?, answer));
    }
    let command =
        |part: &Call| Ok((hash_of_target(part), part.name().into(), part.signature().shape, digest_of(part)?));
    codec::encode(&StoredTransaction(call.parts().iter().map(command).collect::<Result<_, Error>>()?, answer))
}

/// Fails unless `call` is the command that was stored with this name, shape and digest.
fn check_same(call: &Call, command: &str, shape: u32, digest: Digest) -> Result<(), Error> {
    // Once the command's type has changed, the same command encodes differently, so only its name can be compared.
    let signature = call.signature();
    let is_same = (digest.is_of_command(call.payload())? || shape != signature.shape) && signature.is_named(command);
    is_same.then_some(()).ok_or_else(|| reused(call))
}

fn reused(call: &Call) -> Error {
    Error::IdReused(call.id().to_string())
}

async fn stored_outcome(context: &EngineContext, call: &Call, stored: &[u8]) -> Result<Outcome, Error> {
    if call.is_transaction() {
        return Box::pin(outcome_of_transaction(context, call, codec::decode(stored)?)).await;
    }
    let StoredRecord(command, shape, digest, answer) = codec::decode(stored)?;
    check_same(call, &command, shape, digest)?;
    repeated(context, call, answer).await
}

async fn outcome_of_transaction(
    context: &EngineContext,
    call: &Call,
    StoredTransaction(commands, answer): StoredTransaction,
) -> Result<Outcome, Error> {
    if !call.parts().iter().map(hash_of_target).eq(commands.iter().map(|command| command.0)) {
        return Err(reused(call));
    }
    for (part, (_, command, shape, digest)) in call.parts().iter().zip(commands) {
        check_same(part, &command, shape, digest)?;
    }
    let Answer::Committed(answers) = answer else { return repeated(context, call, answer).await };
    let mut lookups = Vec::with_capacity(answers.len());
    for (part, (version, events)) in call.parts().iter().zip(answers) {
        lookups.push(repeated(context, part, Answer::Accepted(version, events)));
    }
    let parts = try_join_all(lookups).await?.into_iter().collect::<Result<_, _>>();
    Ok(parts.map(|parts| Receipt { parts, repeat: true, ..Receipt::without_events(call.stream()) }))
}

/// The outcome of a repeat of `call`, whose first copy got `answer`.
async fn repeated(context: &EngineContext, call: &Call, answer: Answer) -> Result<Outcome, Error> {
    let event = match answer {
        Answer::Accepted(version, _) if version > Version::ZERO => {
            let event = context.store.stream(call.stream(), Version::new(version.get() - 1), 1).await?.items.pop();
            if event.is_none() {
                // The tenant may have been moved since the lookup. Then only its new database knows the position.
                context.check_active(&call.envelope().tenant).await?;
            }
            event
        }
        _ => None,
    };
    Ok(answer.into_outcome(call.stream(), event.map_or(Position::ZERO, |event| event.position), true))
}

/// The id of a transaction and the number of its events, if this is its idempotency record.
#[cfg(feature = "simulation")]
pub(crate) fn events_of_transaction<'a>(key: &'a [u8], stored: &[u8]) -> Option<(&'a [u8], u64)> {
    let stream = Some(stream_of(key)).filter(|it| crate::bus::stream::StreamKind::Transaction.is_of(it))?;
    let events = match codec::decode(stored) {
        Ok(StoredTransaction(_, Answer::Committed(answers))) => answers.iter().map(|answer| u64::from(answer.1)).sum(),
        _ => 0,
    };
    Some((tenant::bare(key).get(stream.len() + 3..)?, events))
}
