//! Runs a pure reactor, a saga with no state. Its commands are written to the log in the same commit as its checkpoint.

use bombay_runtime::platform::Shared;

use super::{Consumer, Delivery, HandleError, Sources};
use crate::bus::stream::StreamKind;
use crate::domain::intents::Intent;
use crate::domain::tenant;
use crate::engine::command::router::Router;
use crate::engine::context::EngineContext;
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::record::{Body, StoredCommand, StoredIntent};
use crate::store::port::{Commit, Note};
use crate::wiring::Reacts;
use crate::{Aggregate, Error, Intents, Metadata};

pub(crate) type Source = fn(&Decoded) -> Result<(Vec<Intent>, &Metadata), Error>;

pub(crate) fn source<R: Reacts<A>, A: Aggregate>() -> Source {
    |record| {
        let event = record.recorded()?;
        Ok((Intents::collect(|next| R::react(event, next))?, &event.metadata))
    }
}

/// Converts an intent to its stored form, in which a command is identified by its stored name and its target's.
pub(super) fn stored_intent(router: &Router, intent: Intent) -> Result<StoredIntent, Error> {
    Ok(match intent {
        Intent::Send { command, type_name, id, payload, .. } => {
            StoredIntent::Send(StoredCommand::new(&router.by_type(command, type_name)?, id, payload))
        }
        Intent::SetDeadline { name, at, payload } => StoredIntent::SetDeadline { name: name.into(), at, payload },
        Intent::CancelDeadline { name } => StoredIntent::CancelDeadline(name.into()),
        Intent::Finish => StoredIntent::Finish,
    })
}

pub(crate) struct ReactorRunner {
    pub(crate) context: Shared<EngineContext>,
    pub(crate) router: Shared<Router>,
    pub(crate) name: &'static str,
    pub(crate) sources: Sources<Source>,
}

impl Consumer for ReactorRunner {
    type Batch = Vec<Note>;

    fn ordering_key(&self, record: &Decoded) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.sources.ordering_key(record))
    }

    async fn handle(&self, notes: &mut Vec<Note>, Delivery { record, .. }: &Delivery) -> Result<(), HandleError> {
        let (intents, cause) = self.sources.require(record)?(record)?;
        if intents.is_empty() || cause.is_backfilled() {
            return Ok(());
        }
        let intents: Vec<StoredIntent> =
            intents.into_iter().map(|intent| stored_intent(&self.router, intent)).collect::<Result<_, _>>()?;
        if !intents.iter().all(|intent| matches!(intent, StoredIntent::Send(_))) {
            return Err(Error::Wiring(format!("the pure reactor `{}` can only send commands", self.name)).into());
        }
        let (metadata, format) = (self.context.stamp_caused_by(record.position, cause), self.context.store.format());
        // The note's stream is named after the event's, so that the commands for one aggregate's events stay in order.
        notes.push(
            Body { intents, ..Body::new("Reacted", Vec::new(), metadata) }
                .with_id_seed(format)
                .into_note(tenant::about(&StreamKind::Reactor.prefix(self.name), &record.stream), format)?,
        );
        Ok(())
    }

    fn finish(&self, notes: &mut Vec<Note>, commit: &mut Commit) {
        commit.notes.append(notes);
    }
}
