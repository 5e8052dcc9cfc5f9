//! What it takes for an instance of an aggregate, a saga or a workflow to count as ended, so that it can be purged.

use std::time::Duration;

use nexus::EventOf;

use crate::bus::answer::Failure;
use crate::domain::blob::BlobId;
use crate::domain::tenant::Tenant;
use crate::domain::{codec, event};
use crate::engine::command::aggregate::check_with;
use crate::engine::command::blobs::listing::Listed;
use crate::engine::context::EngineContext;
use crate::engine::journal::fold::OfAggregate;
use crate::engine::journal::record::{Body, StoredIntent};
use crate::engine::journal::snapshot;
use crate::engine::journal::tombstone::PurgeRule;
use crate::engine::journal::workflow::{End, Entry, Input, State, Summary};
use crate::store::port::Record;
use crate::{Aggregate, Error};

fn not_ended() -> Failure {
    Error::StillNeeded("it has not ended".into()).into()
}

pub(crate) fn of_aggregate<A: Aggregate>() -> Option<PurgeRule> {
    Some(PurgeRule {
        after: (A::__PURGE?.after)(),
        may_end: |body| event::is_ending::<EventOf<A>>(&body.name),
        check: |context, last, age| Box::pin(check_aggregate::<A>(context, last, age)),
    })
}

async fn check_aggregate<A: Aggregate>(
    context: &EngineContext,
    last: &Record,
    age: Duration,
) -> Result<Vec<BlobId>, Failure> {
    let instance = snapshot::load::<OfAggregate<A>>(&*context.store, &last.stream).await?;
    // Another node has purged it since `last` was read, so the tombstone will conflict.
    if instance.info.is_purged {
        return Ok(Vec::new());
    }
    let policy = A::__PURGE.filter(|_| instance.info.ended_at.is_some()).ok_or_else(not_ended)?;
    let keys = context.keyring.fetch(&Tenant::of(&last.stream), &instance.subjects).await?;
    check_with(&keys, || (policy.check)(&instance.state, age))?;
    Ok(Listed::by::<A>(&instance).ids())
}

pub(crate) fn of_saga(after: Option<Duration>) -> Option<PurgeRule> {
    after.map(|_| PurgeRule {
        after,
        may_end: finishes,
        check: |_, last, _| Box::pin(async { finishes(&Body::of(last)?).then(Vec::new).ok_or_else(not_ended) }),
    })
}

/// Whether a saga has no state and no deadline after this event.
fn finishes(body: &Body) -> bool {
    let last = body.intents.iter().rfind(|it| matches!(it, StoredIntent::Finish | StoredIntent::SetDeadline { .. }));
    matches!(last, Some(StoredIntent::Finish))
}

pub(crate) fn of_workflow(after: Option<Duration>) -> Option<PurgeRule> {
    after.map(|_| PurgeRule {
        after,
        may_end: |body| {
            let entry = codec::decode(&body.payload);
            matches!(entry, Ok(Entry { end: Some(End::Finished(_)), .. } | Entry { input: Input::Late(..), .. }))
        },
        check: |context, last, _| {
            Box::pin(async {
                match Summary::read(&*context.store, &last.stream).await? {
                    Some(Summary { state: State::Ended(..), .. }) => Ok(Vec::new()),
                    _ => Err(not_ended()),
                }
            })
        },
    })
}
