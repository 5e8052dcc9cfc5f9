//! Turns a new entry of a journal into its record, and into the notes and timers that are committed with it.

use super::WorkflowRunner;
use super::ledger::Action;
use super::process::Written;
use super::steps::{CommandTypes, Opened};
use crate::bus::call::{Asker, ReplyTo};
use crate::bus::{stream, transaction};
use crate::domain::tenant;
use crate::engine::journal::call::{CallOutcome, CallTerms, NewCall, OpenCall};
use crate::engine::journal::record::{Body, StoredCommand, StoredIntent};
use crate::engine::journal::workflow::{Input, Step, command_id, timer_name};
use crate::engine::time::due::{DueEntry, DueTask};
use crate::store::format::Format;
use crate::store::port::Commit;
use crate::{Error, GiveUpCause, Metadata};

impl WorkflowRunner {
    /// Adds what follows from the entry to `writes`, and returns the body of its record, which has `metadata`.
    pub(super) async fn carry_out(
        &self,
        instance: &[u8],
        Written { entry, encoded, version, seed, actions }: Written,
        metadata: Metadata,
        writes: &mut Commit,
    ) -> Result<Vec<u8>, Error> {
        let (context, tenant) = (&self.context, &metadata.tenant);
        let id = |step| command_id(self.definition.name, seed, step);
        let reply_to =
            |step, give_up_at| ReplyTo { sender: tenant::bare(instance).into(), asker: Asker::Step(step), give_up_at };
        let stamp = || Metadata { hlc: context.hlc.tick(), ..metadata.clone() };
        let mut intents = Vec::new();
        for action in actions {
            match action {
                Action::Call(
                    number,
                    Opened { step: Step::Call { target, give_up_at, .. }, command: Some(command), payload, .. },
                ) => {
                    let signature = match command.types {
                        CommandTypes::One(command) => self.router.by_type(command.id, command.type_name)?,
                        CommandTypes::Transaction(_) => transaction::signature(),
                    };
                    let terms = CallTerms { reply_to: reply_to(number, give_up_at), retry: command.retry };
                    let command = StoredCommand::new(&signature, stream::parts(&target)?.id.into(), payload);
                    NewCall { id: id(number), signature, command, terms }.store(context, stamp(), writes)?;
                }
                Action::Withdraw(number, Step::Call { target, command, give_up_at, .. }) => {
                    let to = stream::parts(&target)?;
                    let command =
                        StoredCommand { target: to.owner.into(), id: to.id.into(), command, payload: Vec::new() };
                    let (reply_to, cause) = (reply_to(number, give_up_at), (metadata.lineage, metadata.hlc));
                    let call = OpenCall {
                        id: id(number),
                        tenant: tenant.clone(),
                        target: target.into_vec(),
                        command,
                        reply_to,
                        cause,
                    };
                    writes.merge(call.give_up(context, GiveUpCause::Cancelled).await?);
                }
                Action::Call(..) | Action::Withdraw(..) => {}
                Action::SetTimer(number, at) => {
                    let name = timer_name(number);
                    DueEntry { at, task: DueTask::Deadline { saga: instance, name: &name, set_by: version } }
                        .add_to(writes);
                    intents.push(StoredIntent::SetDeadline { name, at, payload: Vec::new() });
                }
                Action::ClearTimer(number, set_by, at) => {
                    let name = timer_name(number);
                    DueEntry { at, task: DueTask::Deadline { saga: instance, name: &name, set_by } }.remove_in(writes);
                    intents.push(StoredIntent::CancelDeadline(name));
                }
                Action::Send(to, message) => writes.notes.push(message.into_note(&tenant.key(to), stamp())?),
            }
        }
        if let Input::Late(_, command, CallOutcome::Returned(_)) = &entry.input {
            self.report_late(instance, command);
        }
        Body { intents, ..Body::new(entry.name(), encoded, metadata) }.encode(Format::Two)
    }

    fn report_late(&self, instance: &[u8], command: &str) {
        let (workflow, key) = (self.definition.name, stream::parts(instance).map(|parts| (self.key_text)(parts.id)));
        tracing::warn!(
            workflow,
            key = key.ok(),
            command,
            "a call took effect after its workflow had stopped waiting for it"
        );
        #[cfg(feature = "metrics")]
        metrics::counter!("bombay_late_results_total", "workflow" => workflow).increment(1);
    }
}
