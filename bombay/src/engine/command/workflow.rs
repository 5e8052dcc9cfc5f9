//! The commands to a workflow instance: start, a signal, cancel and end.
//!
//! Each is answered once it is a note in the log, from where the workflow's consumer takes it.

use bombay_runtime::platform::{BoxFuture, Shared};

use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::Call;
use crate::bus::interceptor::Deliver;
use crate::domain::form::Form;
use crate::engine::context::EngineContext;
use crate::engine::journal::idempotency::{Answer, IdempotencyRecord, Retention};
use crate::engine::journal::workflow::{Message, State, Summary};
use crate::engine::panic_to_error;
use crate::store::port::{Commit, Table};
use crate::{Error, Position, Reason};

/// Which of a workflow's commands a route takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Start,
    Signal,
    Cancel,
    End,
}

/// The types by which the commands to the workflow `W` are routed. A signal `S` is routed as `(W, S)`.
pub(crate) struct StartOf<W>(W);
pub(crate) struct CancelOf<W>(W);
pub(crate) struct EndOf<W>(W);

pub(crate) struct WorkflowRoute {
    pub(crate) context: Shared<EngineContext>,
    pub(crate) purpose: Purpose,
    /// The type of the input or signal.
    pub(crate) form: Form,
}

/// Whether a caller has started `instance`. Its consumer may not have got to that yet.
pub(crate) async fn is_start_accepted(context: &EngineContext, instance: &[u8]) -> Result<bool, Error> {
    Ok(context.store.get(Table::Claims, &IdempotencyRecord::of_start(instance).key).await?.is_some())
}

impl WorkflowRoute {
    fn message(&self, call: &Call) -> Message {
        match self.purpose {
            Purpose::Start => Message::Start(call.payload().to_vec().into(), None),
            Purpose::Signal => Message::Signal(call.name().into(), call.payload().to_vec().into()),
            Purpose::Cancel => Message::Cancel(None),
            Purpose::End => Message::End,
        }
    }
}

impl Deliver for WorkflowRoute {
    fn deliver<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let (context, instance) = (&self.context, call.stream());
            // A command from another process may not be what the function reads, and would then stop the instance.
            panic_to_error(|| (self.form.read)(call.payload()))?;
            let is_start = self.purpose == Purpose::Start;
            let record = if is_start { IdempotencyRecord::of_start(instance) } else { IdempotencyRecord::of(call) };
            if is_start {
                // The record of a start does not depend on the command's id, so it is looked up even for a new id.
                call.take_id_is_new();
            }
            let mut commit = Commit { incarnation: Some(context.incarnation()), ..Commit::default() };
            // The summary is read first, so that a start which has led to it is found as a repeat.
            let summary = Summary::read(&*context.store, instance).await?;
            match record.first_outcome(context, call).await {
                Ok(Some(outcome)) => return outcome,
                Err(Error::IdReused(_)) if is_start => return Err(Failure::Refused(Reason::KeyReused)),
                unanswered => drop(unanswered?),
            }
            let answer = match summary {
                Some(_) if is_start => return Err(Failure::Refused(Reason::KeyReused)),
                Some(summary) if summary.is_purged() => return Err(Failure::Refused(Reason::Ended)),
                // The refusal is stored, since another copy of the command may have found the instance still running.
                Some(Summary { state: State::Ended(..), .. }) => Answer::Refused(Reason::Ended),
                None if !is_start && !is_start_accepted(context, instance).await? => {
                    return Err(Failure::Refused(Reason::NotFound));
                }
                _ => {
                    commit.notes.push(self.message(call).into_note(instance, context.stamp_call(call))?);
                    Answer::returning(Vec::new())
                }
            };
            // No actor takes these commands one at a time, so two copies of one must conflict on any store.
            if !context.unseen_writes.are_possible() {
                commit.expect(Table::Claims, record.key.clone(), None);
            }
            let retention = if is_start { Retention::Forever } else { Retention::Limited };
            record.store(context, call, answer.clone(), retention, &mut commit)?;
            call.admit();
            context.commit_detached(commit).await?;
            answer.into_outcome(instance, Position::ZERO, false)
        })
    }
}
