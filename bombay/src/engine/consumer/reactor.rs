//! Runs a pure reactor: its commands go into the log in the commit of its checkpoint.

use bombay_runtime::platform::Shared;

use super::{Consumer, Delivery, Setback, Sources};
use crate::bus::router::Router;
use crate::bus::stream::Kind;
use crate::domain::intents::Intent;
use crate::engine::context::Core;
use crate::engine::record::{self, Body, Order, Step, caused_by};
use crate::store::port::{Commit, Note, Record};
use crate::wiring::Reacts;
use crate::{Aggregate, Error, Intents, Metadata};

pub(in crate::engine) type Source = fn(&Record) -> Result<(Vec<Intent>, Metadata), Error>;

pub(in crate::engine) fn source<R: Reacts<A>, A: Aggregate>() -> Source {
    |record| {
        let event = record::recorded(record)?;
        Ok((Intents::collect(|next| R::react(&event, next))?, event.metadata))
    }
}

/// An intent as it is stored, under the names that the bus gives its command.
pub(super) fn step(router: &Router, intent: Intent) -> Result<Step, Error> {
    Ok(match intent {
        Intent::Send { command, type_name, id, payload } => {
            Step::Send(Order::new(&router.by_type(command, type_name)?, id, payload))
        }
        Intent::SetDeadline { name, at, payload } => Step::SetDeadline { name: name.into(), at, payload },
        Intent::CancelDeadline { name } => Step::CancelDeadline(name.into()),
        Intent::Finish => Step::Finish,
    })
}

pub(in crate::engine) struct ReactorRunner {
    pub(in crate::engine) core: Shared<Core>,
    pub(in crate::engine) router: Shared<Router>,
    pub(in crate::engine) name: &'static str,
    pub(in crate::engine) sources: Sources<Source>,
}

impl Consumer for ReactorRunner {
    type Work = Vec<Note>;

    fn lane(&self, record: &Record) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.sources.lane(record))
    }

    async fn handle(&self, notes: &mut Vec<Note>, Delivery { record, .. }: &Delivery) -> Result<(), Setback> {
        let (intents, cause) = self.sources.require(record)?(record)?;
        if intents.is_empty() {
            return Ok(());
        }
        let steps: Vec<Step> =
            intents.into_iter().map(|intent| step(&self.router, intent)).collect::<Result<_, _>>()?;
        if !steps.iter().all(|step| matches!(step, Step::Send(_))) {
            return Err(Error::Wiring(format!("the pure reactor `{}` can only send commands", self.name)).into());
        }
        let metadata = self.core.stamp(caused_by(record.position, &cause), cause.hlc);
        // Named after the source's stream, so that its commands keep that stream's order.
        notes.push(
            Body { steps, ..Body::new("Reacted", Vec::new(), metadata) }
                .into_note(Kind::Reactor.stream(self.name, &record.stream))?,
        );
        Ok(())
    }

    fn finish(&self, notes: &mut Vec<Note>, commit: &mut Commit) {
        commit.notes.append(notes);
    }
}
