//! Goes through the log of one database, and purges what is old enough. It can be stopped at any point, and run again.

use std::collections::BTreeMap;
use std::time::Duration;

use bombay_runtime::platform::{self, Shared};
use futures_util::future::{join_all, try_join_all};

use super::needs::Needs;
use super::{delete_before, purge};
use crate::bus::answer::Failure;
use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::domain::tenant::{self, Tenant};
use crate::engine::context::EngineContext;
use crate::engine::journal::idempotency::IdempotencyRecord;
use crate::engine::journal::record::Body;
use crate::engine::journal::tombstone;
use crate::engine::node::LocalNode;
use crate::engine::until_stopped;
use crate::store::pages::LogPages;
use crate::store::partition::Partition;
use crate::store::port::{Commit, Record, Table};
use crate::{Error, Position, Timestamp, Version};

const EVERY: Duration = Duration::from_hours(24);
const RETRY_AFTER: Duration = Duration::from_mins(10);
/// The key in [`Table::Marks`] of the time of the last sweep in the background.
const LAST_SWEEP: &[u8] = b"swept at";
/// How many instances are purged at once, so that they share their syncs.
const SIDE_BY_SIDE: usize = 64;

/// Sweeps once a day until the bus stops. In a cluster only one node does.
pub(crate) fn start(node: Shared<LocalNode>) {
    let mut stop = node.context.stop.subscribe();
    let sweeping = async move {
        loop {
            if let Err(error) = sweep_when_due(&node).await {
                tracing::warn!(%error, "old instances were not purged");
                node.context.clock.reached(node.context.now() + RETRY_AFTER).await;
            }
        }
    };
    platform::spawn(async move { _ = until_stopped(&mut stop, sweeping).await });
}

async fn sweep_when_due(node: &LocalNode) -> Result<(), Error> {
    let context = &node.context;
    context.placement.until(|assignment| assignment.owned.has(Partition::numbered(0))).await;
    match context.store.get(Table::Marks, LAST_SWEEP).await?.as_deref().map(codec::decode::<Timestamp>).transpose()? {
        Some(last) if !context.clock.has_reached(last + EVERY) => {
            context.clock.reached(last + EVERY).await;
            return Ok(());
        }
        Some(last) => _ = Box::pin(sweep(node, last)).await?,
        // A rule that is new gets a day before anything goes.
        None => {}
    }
    let mut commit = Commit::default();
    commit.put(Table::Marks, LAST_SWEEP.into(), codec::encode(&context.now())?);
    Ok(context.commit(commit).await.map(drop)?)
}

/// Returns how many instances it has purged. It also reclaims the space of those that were purged by command `since`.
pub(crate) async fn sweep(node: &LocalNode, since: Timestamp) -> Result<u64, Error> {
    let (context, store) = (&*node.context, &*node.context.store);
    context.check_writable()?;
    let needs = Needs::once_past(node, &Tenant::DEFAULT, store.refresh().await?).await?;
    let (mut log, mut count) = (LogPages::after(Position::ZERO), 0);
    let (mut has_candidates, mut has_recent) = (false, false);
    let is_recent =
        |record: &Record| tombstone::is(record) && Body::of(record).is_ok_and(|it| it.metadata.time >= since);
    while log.last < needs.horizon
        && let Some(mut records) = log.next(store).await?
    {
        records.retain(|record| record.version != Version::ZERO && is_candidate(node, record));
        has_candidates |= !records.is_empty();
        has_recent |= records.iter().any(is_recent);
        for records in records.chunks(SIDE_BY_SIDE) {
            for purged in join_all(Vec::from_iter(records.iter().map(|record| visit(node, record, &needs)))).await {
                count += u64::from(purged?);
            }
        }
    }
    let notes = if has_candidates { delete_notes(node, &needs).await? } else { 0 };
    if count + notes > 0 || has_recent {
        store.reclaim().await?;
        tracing::info!(instances = count, "old instances have been purged");
    }
    Ok(count)
}

/// Whether `record` is a tombstone, or is old enough and may have ended its instance.
fn is_candidate(node: &LocalNode, record: &Record) -> bool {
    let is_due = || {
        let (rule, body) = (node.owners.purge_rule(&record.stream)?, Body::of(record).ok()?);
        Some(node.context.now().since(body.metadata.time) >= rule.after? && (rule.may_end)(&body))
    };
    tombstone::is(record) || is_due() == Some(true)
}

/// Purges the instance of a candidate, or deletes what is left before a tombstone. Returns whether it has done the former.
async fn visit(node: &LocalNode, record: &Record, needs: &Needs) -> Result<bool, Error> {
    let visited = match node.owners.purge_rule(&record.stream).filter(|_| !tombstone::is(record)) {
        Some(rule) => purge(node, (rule, rule.after.unwrap_or(Duration::MAX)), &record.stream, needs).await,
        None => delete_before(&node.context, needs, &record.stream, record.version)
            .await
            .map(|()| false)
            .map_err(Into::into),
    };
    match visited {
        Err(Failure::Refused(_) | Failure::NotSent(Error::StillNeeded(_) | Error::Paused(_))) => Ok(false),
        // What is wrong with one instance must not keep the others from going.
        Err(Failure::NotSent(error))
            if error.needs_other_release() || matches!(error, Error::Panicked(_) | Error::KeyStore(_)) =>
        {
            tracing::warn!(%error, stream = %record.stream.escape_ascii(), "an instance cannot be purged");
            Ok(false)
        }
        Err(Failure::NotSent(error) | Failure::Unknown(error)) => Err(error),
        Ok(is_purged) => Ok(is_purged),
    }
}

/// Deletes the notes that stand before their instance's tombstone, and returns how many. No stream leads to them.
async fn delete_notes(node: &LocalNode, needs: &Needs) -> Result<u64, Error> {
    let (context, store) = (&*node.context, &*node.context.store);
    let (mut log, mut count) = (LogPages::after(Position::ZERO), 0);
    while log.last < needs.horizon
        && let Some(records) = log.next(store).await?
    {
        let mut by_instance = BTreeMap::<_, Vec<_>>::new();
        for note in records.into_iter().filter(|record| record.version == Version::ZERO) {
            let is_free = |it: &Vec<u8>| node.owners.purge_rule(it).is_some() && needs.check(it, note.position).is_ok();
            if let Some(instance) = stream::instance_of(&note.stream).filter(is_free) {
                by_instance.entry(instance).or_default().push(note);
            }
        }
        let firsts =
            try_join_all(Vec::from_iter(by_instance.keys().map(|it| store.stream(it, Version::ZERO, 1)))).await?;
        let mut by_tenant = BTreeMap::<_, Commit>::new();
        for (notes, mut first) in by_instance.into_values().zip(firsts) {
            let Some(tombstone) = first.items.pop().filter(tombstone::is) else { continue };
            let commit = by_tenant.entry(Tenant::of(&tombstone.stream)).or_default();
            notes
                .into_iter()
                .filter(|note| note.position < tombstone.position)
                .for_each(|note| delete_note(note, commit));
        }
        for (tenant, commit) in by_tenant {
            count += commit_for(context, needs, &tenant, commit).await?;
        }
    }
    Ok(count)
}

/// An effect has no stream that could be purged, so the answer to a call goes with the call.
fn delete_note(note: Record, commit: &mut Commit) {
    let target = stream::split_calls(&note.stream).1;
    if StreamKind::Call.is_of(&note.stream)
        && StreamKind::Effect.is_of(target)
        && let Some(id) = Body::of(&note).ok().and_then(|body| body.metadata.command_id)
    {
        let target = [tenant::split(&note.stream).0, target].concat();
        commit.delete(Table::Claims, IdempotencyRecord::generated(&target, &id).key);
    }
    commit.purged.push(Record { body: Vec::new(), ..note });
}

/// Returns how many records `commit` has deleted. A tenant that is being moved is left for the next sweep.
async fn commit_for(context: &EngineContext, needs: &Needs, tenant: &Tenant, commit: Commit) -> Result<u64, Error> {
    let count = commit.purged.len() as u64;
    if count == 0 {
        return Ok(0);
    }
    match needs.commit(context, tenant, commit).await {
        Ok(false) | Err(Error::Paused(_) | Error::StillNeeded(_)) => Ok(0),
        committed => committed.map(|_| count),
    }
}
