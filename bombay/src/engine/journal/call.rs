//! Calls: the commands of workflows, and of sagas that are ordered by target, whose senders are told how they end.
//!
//! A call is a note in the log, in a stream of its sender and target. It ends when its idempotency record gets an answer
//! or is marked as given up, and that same commit holds the note which tells the sender. Both changes expect the
//! record's earlier state, so exactly one of them comes first, on whichever nodes they are made.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::idempotency::{IdempotencyRecord, Unanswered};
use super::record::{Body, StoredCommand, StoredIntent, brief};
use crate::bus::answer::StoredRefusal;
use crate::bus::call::{Asker, Call, ReplyTo, Signature};
use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::domain::metadata::Lineage;
use crate::domain::tenant::Tenant;
use crate::engine::context::EngineContext;
use crate::engine::time::due::{DueEntry, DueTask};
use crate::store::port::{Commit, Note, Table};
use crate::{CommandId, Error, GiveUpCause, Metadata, Reason, Retry};

/// The payload of a note that holds a call. The command is the note's one intent, and its id is in the metadata.
#[derive(Serialize, Deserialize)]
pub(crate) struct CallTerms {
    pub(crate) reply_to: ReplyTo,
    pub(crate) retry: Option<Retry>,
}

/// The payload of a note that tells a sender how its call has ended.
#[derive(Serialize, Deserialize)]
pub(crate) struct CallAnswer {
    pub(crate) asker: Asker,
    /// A workflow knows its own command, so its payload is left out.
    pub(crate) command: StoredCommand,
    pub(crate) outcome: CallOutcome,
    /// Whether the sender has been told already that the call was given up.
    pub(crate) is_late: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum CallOutcome {
    /// The encoded value, which is empty for `()`.
    Returned(#[serde(with = "serde_bytes")] Vec<u8>),
    Refused(Reason<StoredRefusal>),
    GivenUp {
        cause: GiveUpCause,
        may_have_happened: bool,
    },
}

impl Display for CallOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Returned(value) if value.is_empty() => f.write_str("was carried out"),
            Self::Returned(value) => write!(f, "returned {}", brief(value)),
            Self::Refused(reason) => write!(f, "was refused ({reason})"),
            Self::GivenUp { cause, may_have_happened: true } => {
                write!(f, "was given up, and may have happened ({cause})")
            }
            Self::GivenUp { cause, .. } => write!(f, "was given up, with no effect ({cause})"),
        }
    }
}

/// All that it takes to give a call up. It is the value of the entry in the due queue for the call's time limit.
#[derive(Serialize, Deserialize)]
pub(crate) struct OpenCall {
    pub(crate) id: CommandId,
    /// The due queue has it in the entry's key.
    #[serde(skip)]
    pub(crate) tenant: Tenant,
    /// The bare stream of the call's target.
    #[serde(with = "serde_bytes")]
    pub(crate) target: Vec<u8>,
    pub(crate) command: StoredCommand,
    pub(crate) reply_to: ReplyTo,
    /// The lineage and the logical clock of what the giving up follows from.
    pub(crate) cause: (Lineage, u64),
}

/// A call that a saga or workflow is about to make.
pub(crate) struct NewCall {
    pub(crate) id: CommandId,
    pub(crate) signature: Signature,
    pub(crate) command: StoredCommand,
    pub(crate) terms: CallTerms,
}

impl NewCall {
    /// Adds the call's note, with `metadata`, and its time limit to `commit`.
    pub(crate) fn store(self, context: &EngineContext, metadata: Metadata, commit: &mut Commit) -> Result<(), Error> {
        let Self { id, signature, command, mut terms } = self;
        // A replayed call is answered by a stub. Its time limit would have passed long ago if the store goes live first.
        terms.reply_to.give_up_at.take_if(|_| metadata.is_imported());
        let (target, reply_to) = (signature.kind.stream(signature.target, &command.id), &terms.reply_to);
        let tenant = &metadata.tenant;
        let stream = tenant.key(stream::calls(&reply_to.sender, &target));
        if let Some(time_limit) = time_limit(tenant, reply_to, &id) {
            let (command, cause) = (echo(reply_to, command.clone()), (metadata.lineage, metadata.hlc));
            let open =
                OpenCall { id: id.clone(), tenant: tenant.clone(), target, command, reply_to: reply_to.clone(), cause };
            commit.put(Table::Due, time_limit, codec::encode(&open)?);
        }
        let body = Body::new(signature.command, codec::encode(&terms)?, Metadata { command_id: Some(id), ..metadata });
        let body = Body { intents: vec![StoredIntent::Send(command)], ..body };
        commit.notes.push(body.into_note(stream, context.store.format())?);
        Ok(())
    }
}

/// The key of a call's time limit in the due queue, if it has one.
fn time_limit(tenant: &Tenant, reply_to: &ReplyTo, id: &CommandId) -> Option<Vec<u8>> {
    let (at, sender) = (reply_to.give_up_at?, &tenant.key(reply_to.sender.clone()));
    Some(DueEntry { at, task: DueTask::GiveUp { sender, id: id.as_str() } }.key())
}

/// The command as its answer repeats it.
pub(crate) fn echo(reply_to: &ReplyTo, command: StoredCommand) -> StoredCommand {
    match reply_to.asker {
        Asker::Event(_) => command,
        Asker::Step(_) => StoredCommand { payload: Vec::new(), ..command },
    }
}

fn answer_note(
    context: &EngineContext,
    reply_to: &ReplyTo,
    answer: &CallAnswer,
    metadata: Metadata,
) -> Result<Note, Error> {
    let stream = metadata.tenant.key(stream::notes_for(StreamKind::Answer, &reply_to.sender));
    Body::new(&answer.command.command, codec::encode(answer)?, metadata).into_note(stream, context.store.format())
}

/// Adds to `commit` the note that tells the sender of `call` its `outcome`, and takes its time limit out of the queue.
pub(super) fn reply(
    context: &EngineContext,
    call: &Call,
    outcome: CallOutcome,
    is_late: bool,
    commit: &mut Commit,
) -> Result<(), Error> {
    let Some(reply_to) = &call.envelope().reply_to else { return Ok(()) };
    let answer =
        CallAnswer { asker: reply_to.asker, command: echo(reply_to, StoredCommand::of(call)), outcome, is_late };
    commit.notes.push(answer_note(context, reply_to, &answer, context.stamp_call(call))?);
    time_limit(&call.envelope().tenant, reply_to, call.id()).into_iter().for_each(|key| commit.delete(Table::Due, key));
    Ok(())
}

impl OpenCall {
    async fn state(&self, context: &EngineContext) -> Result<Option<Unanswered>, Error> {
        let stored = context.store.get(Table::Claims, &self.record().key).await?;
        Ok(Unanswered::of(stored.as_deref()).filter(|state| *state != Unanswered::GivenUp))
    }

    fn record(&self) -> IdempotencyRecord {
        IdempotencyRecord::generated(&self.tenant.key(self.target.clone()), &self.id)
    }

    /// Whether the call has been answered or given up.
    pub(crate) async fn has_ended(&self, context: &EngineContext) -> Result<bool, Error> {
        Ok(self.state(context).await?.is_none())
    }

    /// The writes that give the call up, which are none if it has ended. They conflict if it begins or ends first.
    pub(crate) async fn give_up(&self, context: &EngineContext, cause: GiveUpCause) -> Result<Commit, Error> {
        let mut commit = Commit::default();
        let Some(was) = self.state(context).await? else { return Ok(commit) };
        self.record().advance(was, Unanswered::GivenUp, &mut commit);
        time_limit(&self.tenant, &self.reply_to, &self.id).into_iter().for_each(|key| commit.delete(Table::Due, key));

        let (lineage, hlc) = self.cause;
        let stamp = || Metadata {
            command_id: Some(self.id.clone()),
            tenant: self.tenant.clone(),
            ..context.stamp(lineage, hlc)
        };
        // Only a call with a time limit is sure to have its beginning recorded.
        let is_unrecorded = self.reply_to.give_up_at.is_none() && StreamKind::Effect.is_of(&self.target);
        let outcome = CallOutcome::GivenUp { cause, may_have_happened: was == Unanswered::Begun || is_unrecorded };
        let answer = CallAnswer { asker: self.reply_to.asker, command: self.command.clone(), outcome, is_late: false };
        commit.notes.push(answer_note(context, &self.reply_to, &answer, stamp())?);
        // The call may be waiting for a retry. This note, which has no intent, lets the calls behind it go on at once.
        let calls = self.tenant.key(stream::calls(&self.reply_to.sender, &self.target));
        commit
            .notes
            .push(Body::new(&self.command.command, Vec::new(), stamp()).into_note(calls, context.store.format())?);
        Ok(commit)
    }
}
