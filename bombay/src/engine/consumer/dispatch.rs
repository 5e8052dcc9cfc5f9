//! Sends the commands that are stored in the log's records: those of sagas, reactors and schedules, and told commands
//! that are retried. A refusal of a saga's command is written to the log as a note, from which the saga learns of it.
//! A call, whose sender is told of any outcome, is passed on to `calls.rs`.

use std::collections::BTreeMap;
use std::sync::Arc;

use bombay_runtime::platform::Shared;
use futures_util::future::join_all;

use super::sending::{CommandSource, Undelivered, check_chain, send_in_order};
use super::{Delivery, HandleError, calls, refusal_marks};
use crate::bus::answer::StoredRefusal;
use crate::bus::call::{Call, Envelope, Origin};
use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::domain::key::check_id;
use crate::domain::sender::Facts;
use crate::engine::command::router::Router;
use crate::engine::context::EngineContext;
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::idempotency::{Answer, IdempotencyRecord, Retention};
use crate::engine::journal::record::{Body, RefusedCommand, StoredCommand, StoredIntent, ToldTerms};
use crate::store::port::{Commit, Record, Table};
use crate::{Error, Metadata, Position, Reason};

pub(crate) struct Dispatcher {
    pub(crate) context: Shared<EngineContext>,
    pub(crate) router: Shared<Router>,
    /// The saga, reactor or workflow whose commands these are; `None` for scheduled and told commands.
    pub(crate) saga: Option<&'static str>,
    /// The prefixes of the names of the streams whose records this dispatcher handles.
    pub(crate) prefixes: Vec<Vec<u8>>,
    pub(crate) makes_calls: bool,
}

/// The record whose commands are being sent.
struct Source<'a> {
    delivery: &'a Delivery,
    record: &'a Record,
    stream: stream::Parts<'a>,
    metadata: &'a Metadata,
    facts: Option<Arc<Facts>>,
    id_seed: u64,
}

/// A command, with its index among the intents of its record.
type Indexed<'a> = (usize, &'a StoredCommand);

/// The result of sending a record's commands to one target.
struct Sent {
    /// The index of each command that was refused, with the writes that tell the saga of the refusal.
    refused: Vec<(usize, Commit)>,
    error: Option<HandleError>,
}

/// The name of the consumer that sends the commands of `saga`.
pub(crate) fn consumer_name(saga: &str) -> String {
    format!("commands:{saga}")
}

impl CommandSource for Dispatcher {
    /// A saga's or reactor's records are ordered by their stream. Scheduled and told commands need no order, so the key
    /// of such a record is the position that it was first stored at.
    fn ordering_key(&self, record: &Decoded) -> Result<Option<Vec<u8>>, Error> {
        let sends = |intent: &StoredIntent| matches!(intent, StoredIntent::Send(_) | StoredIntent::Undelivered(..));
        let is_mine = self.prefixes.iter().any(|prefix| record.bare_stream().starts_with(prefix));
        let first_position = || record.body().map_or(record.position, |body| body.first_position(record.position));
        let key = || {
            if self.keeps_order() { record.bare_stream().into() } else { first_position().get().to_be_bytes().into() }
        };
        Ok((is_mine && (calls::is_call(record) || record.body()?.intents.iter().any(sends))).then(key))
    }

    fn makes_calls(&self) -> bool {
        self.makes_calls
    }

    fn hurries(&self, record: &Decoded) -> bool {
        calls::is_call(record) && record.body().is_ok_and(|body| body.intents.is_empty())
    }

    fn keeps_order(&self) -> bool {
        self.saga.is_some()
    }

    /// Sends the record's commands: concurrently to different targets, and in order to any one target.
    async fn send(&self, delivery: &Delivery, writes: &mut Commit) -> Result<(), HandleError> {
        let record = &delivery.record;
        if calls::is_call(record) {
            return self.make_call(delivery).await;
        }
        let body @ Body { intents, metadata, payload, .. } = record.body()?;
        let id_seed = body.id_seed(record.position);
        let stream = stream::parts(&record.stream)?;
        let told = if stream.kind == StreamKind::Told { ToldTerms::read(payload)? } else { ToldTerms::default() };
        // The node that was told the command may have run another release than this one, so it is tried once more.
        let was_unreadable = told.needs_other_release;
        let marks = self.marks_of(record, intents).await?;
        let by_target = Self::commands_by_target(record, delivery.is_retry || was_unreadable, intents, &marks)?;
        if !by_target.is_empty() {
            check_chain(metadata)?;
        }
        let source = Source { delivery, record, stream, metadata, facts: told.facts.map(Arc::new), id_seed };
        let sent = join_all(by_target.iter().map(|commands| self.send_to_target(&source, commands))).await;

        let has_failed = sent.iter().any(|sent| sent.error.is_some());
        if !has_failed {
            marks.into_iter().for_each(|mark| writes.delete(Table::Marks, mark));
        }
        let mut errors = Vec::new();
        for Sent { refused, error } in sent {
            for (index, refusal) in refused {
                writes.merge(refusal);
                if has_failed {
                    writes.put(Table::Marks, refusal_marks::key(record.position, index), Vec::new());
                }
            }
            errors.extend(error);
        }
        // An error that a retry may cure is reported before one that would set the record aside for good.
        match errors.into_iter().min_by_key(|error| matches!(error, HandleError::Unhandled(_))) {
            Some(HandleError::Failed(error)) if was_unreadable && error.needs_other_release() => {
                Err(HandleError::Unknown(format!("a told command failed: {error}")))
            }
            error => error.map_or(Ok(()), Err),
        }
    }

    async fn discarding(&self, position: Position, commit: &mut Commit) -> Result<(), Error> {
        self.discard_call(position, commit).await?;
        let marks = refusal_marks::of(&self.context, position).await?;
        marks.into_iter().for_each(|mark| commit.delete(Table::Marks, mark));
        Ok(())
    }

    /// The one dispatcher that every bus has sweeps for all sagas. A failure only leaves marks until the next start.
    async fn caught_up(&self) {
        if self.saga.is_none()
            && let Err(error) = refusal_marks::sweep(&self.context).await
        {
            tracing::warn!(%error, "old marks of refused commands were not deleted");
        }
    }
}

impl Dispatcher {
    /// The commands among `intents` that are to be sent now, in one list for each target.
    fn commands_by_target<'a>(
        record: &Record,
        is_retry: bool,
        intents: &'a [StoredIntent],
        marks: &[Vec<u8>],
    ) -> Result<Vec<Vec<Indexed<'a>>>, HandleError> {
        let mut by_target = BTreeMap::<_, Vec<_>>::new();
        for (index, intent) in intents.iter().enumerate() {
            match intent {
                StoredIntent::Undelivered(_, reason) if !is_retry => {
                    return Err(HandleError::Unhandled(reason.clone()));
                }
                // The saga has been told that this command was refused, so it must not take effect on a retry.
                StoredIntent::Send(_)
                    if !marks.is_empty() && marks.contains(&refusal_marks::key(record.position, index)) => {}
                StoredIntent::Send(command) | StoredIntent::Undelivered(command, _) => {
                    by_target.entry((&command.target, &command.id)).or_default().push((index, command))
                }
                _ => {}
            }
        }
        Ok(by_target.into_values().collect())
    }

    /// The keys of the record's [`refusal_marks`]. A record with a single command can have none.
    async fn marks_of(&self, record: &Record, intents: &[StoredIntent]) -> Result<Vec<Vec<u8>>, Error> {
        if intents.iter().filter(|intent| matches!(intent, StoredIntent::Send(_))).count() < 2 {
            return Ok(Vec::new());
        }
        refusal_marks::of(&self.context, record.position).await
    }

    async fn send_to_target(&self, source: &Source<'_>, commands: &[Indexed<'_>]) -> Sent {
        let calls = commands.iter().map(|(index, command)| self.call(source, *index, command)).collect();
        let (mut refused, mut unhandled) = (Vec::new(), None);
        let sent = send_in_order(&self.router, source.delivery, calls, |place, call, reason| {
            let (index, command) = commands[place];
            if source.stream.kind == StreamKind::Saga {
                refused.push((index, self.refusal(source, command, call, reason)?));
            } else {
                unhandled = Some(HandleError::Unhandled(format!("`{}` was refused: {reason}", command.command)));
            }
            Ok(())
        })
        .await;
        let failed = sent.err().map(|Undelivered { index, error }| self.name_in_error(commands[index].1, error));
        Sent { refused, error: failed.or(unhandled) }
    }

    fn call(&self, source: &Source<'_>, index: usize, command: &StoredCommand) -> Result<Call, Error> {
        check_id(&command.id)?;
        let (position, cause) = (source.record.position, source.metadata);
        let (origin, id) = match (&cause.command_id, self.saga) {
            // A told command keeps its id, since its first attempt may have taken effect.
            (Some(id), None) if source.stream.kind == StreamKind::Told => (Origin::Caller, id.clone()),
            // The id includes the logical clock, so that it is unique beyond this store: an effect may pass it on to
            // another system.
            (_, saga) => (
                saga.map_or(Origin::Schedule, Origin::Saga),
                format!("{}-{:x}-{}-{index}", saga.unwrap_or("tick"), cause.hlc, source.id_seed).into(),
            ),
        };
        let envelope = Envelope::caused_by(position, cause, source.delivery.incarnation, origin, id);
        let envelope = Envelope { facts: source.facts.clone(), ..envelope };
        self.router.call_of(command, envelope)
    }

    /// The writes that tell a saga that its `command` was refused.
    fn refusal(
        &self,
        Source { record, metadata, .. }: &Source<'_>,
        command: &StoredCommand,
        call: &Call,
        reason: Reason<StoredRefusal>,
    ) -> Result<Commit, Error> {
        let mut writes = Commit::default();
        // No idempotency record is stored when a target does not exist, so one is stored here. Otherwise a copy of the
        // command that is still on its way to another node could take effect after the saga has been told that it did
        // not.
        if reason == Reason::NotFound && self.context.unseen_writes.are_possible() {
            let answer = Answer::Refused(Reason::NotFound);
            IdempotencyRecord::of(call).store(&self.context, call, answer, Retention::Limited, &mut writes)?;
        }
        let refused = codec::encode(&RefusedCommand { command: command.clone(), reason, sent_by: record.version })?;
        let note = Body::new(&command.command, refused, self.context.stamp_caused_by(record.position, metadata));
        writes
            .notes
            .push(note.into_note(stream::notes_for(StreamKind::Refusal, &record.stream), self.context.store.format())?);
        Ok(writes)
    }

    /// Adds the command and its target to an error that will be shown in a dead letter.
    pub(super) fn name_in_error(
        &self,
        StoredCommand { target, id, command, .. }: &StoredCommand,
        error: Error,
    ) -> HandleError {
        let id = self.router.by_name(target, command).map(|signature| (signature.id_text)(id)).unwrap_or_default();
        HandleError::naming(&format!("`{command}` to {target} {}", id.escape_debug()), error)
    }
}
