//! Sends the commands that are stored in the log's records: those of sagas, reactors and schedules, and told commands
//! that are retried. A refusal of a saga's command is written to the log as a note, from which the saga learns of it.

use std::collections::BTreeMap;

use bombay_runtime::platform::Shared;
use futures_util::future::join_all;

use super::sending::{CommandSource, Undelivered, check_chain, send_in_order};
use super::{Delivery, HandleError};
use crate::bus::answer::StoredRefusal;
use crate::bus::call::{Call, Envelope, Origin};
use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::domain::key::check_id;
use crate::domain::key_range::KeyRange;
use crate::domain::order::Incarnation;
use crate::engine::command::router::Router;
use crate::engine::context::EngineContext;
use crate::engine::journal::idempotency::{Answer, IdempotencyRecord, Retention};
use crate::engine::journal::record::{Body, RefusedCommand, StoredCommand, StoredIntent};
use crate::store::port::{Commit, Record, Table};
use crate::{Error, Metadata, Position, Reason};

pub(crate) struct Dispatcher {
    pub(crate) context: Shared<EngineContext>,
    pub(crate) router: Shared<Router>,
    /// The saga or reactor whose commands these are; `None` for scheduled and told commands.
    pub(crate) saga: Option<&'static str>,
    /// The prefixes of the names of the streams whose records this dispatcher handles.
    pub(crate) prefixes: Vec<Vec<u8>>,
}

/// The record whose commands are being sent.
struct Source<'a> {
    record: &'a Record,
    stream: stream::Parts<'a>,
    metadata: &'a Metadata,
    incarnation: Incarnation,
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

/// The key of a marker in `Table::Marks`, which says that the saga has been told of the refusal of command `index` of
/// the record at `position`. The marker is written when another command of the record fails, so that a retry of the
/// record does not send the refused command again.
fn refusal_mark(position: Position, index: usize) -> Vec<u8> {
    format!("{}{index}", refusal_mark_prefix(position)).into()
}

fn refusal_mark_prefix(position: Position) -> String {
    format!("bounced {position} ")
}

impl CommandSource for Dispatcher {
    /// A saga's or reactor's records are ordered by their stream. Scheduled and told commands need no order, so the key
    /// of such a record is its own position.
    fn ordering_key(&self, record: &Record) -> Result<Option<Vec<u8>>, Error> {
        let sends = |intent: &StoredIntent| matches!(intent, StoredIntent::Send(_) | StoredIntent::Undelivered(..));
        let is_mine = self.prefixes.iter().any(|prefix| record.stream.starts_with(prefix));
        let key =
            || if self.keeps_order() { record.stream.clone() } else { record.position.get().to_be_bytes().into() };
        Ok((is_mine && Body::of(record)?.intents.iter().any(sends)).then(key))
    }

    fn keeps_order(&self) -> bool {
        self.saga.is_some()
    }

    /// Sends the record's commands: concurrently to different targets, and in order to any one target.
    async fn send(&self, delivery: &Delivery, writes: &mut Commit) -> Result<(), HandleError> {
        let record = &delivery.record;
        let Body { intents, metadata, id_seed, .. } = Body::of(record)?;
        let by_target = self.commands_by_target(delivery, &intents).await?;
        if by_target.is_empty() {
            return Ok(());
        }
        check_chain(&metadata)?;
        let source = Source {
            record,
            stream: stream::parts(&record.stream)?,
            metadata: &metadata,
            incarnation: delivery.incarnation,
            id_seed: id_seed.unwrap_or(record.position.get()),
        };
        let sent = join_all(by_target.iter().map(|commands| self.send_to_target(&source, commands))).await;

        let has_failed = sent.iter().any(|sent| sent.error.is_some());
        let mut errors = Vec::new();
        for Sent { refused, error } in sent {
            for (index, refusal) in refused {
                writes.merge(refusal);
                if has_failed {
                    writes.put(Table::Marks, refusal_mark(record.position, index), Vec::new());
                }
            }
            errors.extend(error);
        }
        // An error that a retry may cure is reported before one that would set the record aside for good.
        errors.into_iter().min_by_key(|error| matches!(error, HandleError::Unhandled(_))).map_or(Ok(()), Err)
    }
}

impl Dispatcher {
    /// The commands among `intents` that are to be sent now, in one list for each target.
    async fn commands_by_target<'a>(
        &self,
        Delivery { record, is_retry, .. }: &Delivery,
        intents: &'a [StoredIntent],
    ) -> Result<Vec<Vec<Indexed<'a>>>, HandleError> {
        let marks = self.refusal_marks(record, intents).await?;
        let mut by_target = BTreeMap::<_, Vec<_>>::new();
        for (index, intent) in intents.iter().enumerate() {
            match intent {
                StoredIntent::Undelivered(_, reason) if !is_retry => {
                    return Err(HandleError::Unhandled(reason.clone()));
                }
                // The saga has been told that this command was refused, so it must not take effect on a retry.
                StoredIntent::Send(_) if !marks.is_empty() && marks.contains(&refusal_mark(record.position, index)) => {
                }
                StoredIntent::Send(command) | StoredIntent::Undelivered(command, _) => {
                    by_target.entry((&command.target, &command.id)).or_default().push((index, command))
                }
                _ => {}
            }
        }
        Ok(by_target.into_values().collect())
    }

    /// The keys of the record's [refusal marks](refusal_mark). A record with a single command can have none.
    async fn refusal_marks(&self, record: &Record, intents: &[StoredIntent]) -> Result<Vec<Vec<u8>>, Error> {
        if intents.iter().filter(|intent| matches!(intent, StoredIntent::Send(_))).count() < 2 {
            return Ok(Vec::new());
        }
        let range = KeyRange::prefix(refusal_mark_prefix(record.position).as_bytes());
        let marks = self.context.store.entries(Table::Marks, range, intents.len()).await?;
        Ok(marks.into_iter().map(|(key, _)| key).collect())
    }

    async fn send_to_target(&self, source: &Source<'_>, commands: &[Indexed<'_>]) -> Sent {
        let calls = commands.iter().map(|(index, command)| self.call(source, *index, command)).collect();
        let (mut refused, mut unhandled) = (Vec::new(), None);
        let sent = send_in_order(&self.router, calls, |place, call, reason| {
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
        let signature = self.router.by_name(&command.target, &command.command)?;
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
        let envelope = Envelope::caused_by(position, cause, source.incarnation, origin, id);
        Ok(Call::new(signature, &command.id, command.payload.clone(), envelope))
    }

    /// The writes that tell a saga that its `command` was refused.
    fn refusal(
        &self,
        Source { record, stream, metadata, .. }: &Source<'_>,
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
            IdempotencyRecord::of(call)?.store(&self.context, call, answer, Retention::Limited, &mut writes)?;
        }
        let refused = codec::encode(&RefusedCommand { command: command.clone(), reason, sent_by: record.version })?;
        let note = Body::new(&command.command, refused, self.context.stamp_caused_by(record.position, metadata));
        writes.notes.push(note.into_note(StreamKind::Refusal.stream(stream.owner, stream.id))?);
        Ok(writes)
    }

    /// Adds the command and its target to an error that will be shown in a dead letter.
    fn name_in_error(&self, StoredCommand { target, id, command, .. }: &StoredCommand, error: Error) -> HandleError {
        match error.into() {
            HandleError::Failed(error) => {
                let id =
                    self.router.by_name(target, command).map(|signature| (signature.id_text)(id)).unwrap_or_default();
                HandleError::Failed(Error::Handler(format!("`{command}` to {target} {}: {error}", id.escape_debug())))
            }
            other => other,
        }
    }
}
