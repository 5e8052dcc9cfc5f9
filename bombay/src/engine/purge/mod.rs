//! Purges instances that have ended: puts a [tombstone] at the end of each one's stream, and deletes the rest.
//!
//! `rules` says which instances may go, and `needs` which of them a consumer still needs. `sweep` finds those that are old
//! enough. It also deletes what only a pass over the log can find, and what a crash has left.

pub(crate) mod needs;
pub(crate) mod rules;
pub(crate) mod sweep;

use std::time::Duration;

use self::needs::Needs;
use crate::bus::answer::Failure;
use crate::bus::stream::{self, StreamKind};
use crate::domain::blob::BlobId;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::{self, Tenant};
use crate::engine::consumer::checkpoint::Checkpoint;
use crate::engine::consumer::projection::{consumer_name, has_any_version};
use crate::engine::context::EngineContext;
use crate::engine::journal::blob::{self, BlobRecord, Tenure};
use crate::engine::journal::idempotency::{self, IdempotencyRecord};
use crate::engine::journal::record::Body;
use crate::engine::journal::timed::Loaded;
use crate::engine::journal::tombstone::{self, PurgeRule};
use crate::engine::journal::workflow::Summary;
use crate::engine::node::LocalNode;
use crate::store::pages::StreamPages;
use crate::store::port::{Append, Commit, Port, Record, Table};
use crate::{Error, Reason, Version};

/// The most records, or idempotency records, that one commit deletes.
const PAGE: usize = 512;

/// Purges the aggregate instance with this `stream` now, whatever its age.
pub(crate) async fn by_command(node: &LocalNode, stream: &[u8]) -> Result<(), Failure> {
    node.context.check_writable()?;
    let owner = stream::parts(stream)?.owner;
    let no_policy = || Error::Wiring(format!("the aggregate `{owner}` has no `#[purge]` method"));
    let rule = node.owners.purge_rule(stream).ok_or_else(no_policy)?;
    let last = last_record(&*node.context.store, stream).await?.ok_or(Failure::Refused(Reason::NotFound))?;
    let needs = Needs::once_past(node, &Tenant::of(stream), last.position).await?;
    purge(node, (rule, Duration::ZERO), stream, &needs).await.map(drop)
}

/// Fails if a projection is about to be built anew, and would lack what purged instances gave its older version. Each is
/// given with its version and an aggregate that it folds.
pub(crate) async fn check_rebuilds(store: &dyn Port, projections: Vec<(&str, u32, &str)>) -> Result<(), Error> {
    let marks = store.entries(Table::Marks, KeyRange::prefix(tombstone::MARKS), usize::MAX).await?;
    for (name, version, aggregate) in projections {
        if marks.iter().any(|(key, _)| *key == tombstone::mark(aggregate))
            && Checkpoint::read(store, &consumer_name(name, version)).await?.is_new()
            && has_any_version(store, name).await?
        {
            return Err(Error::Wiring(format!(
                "version {version} of the projection `{name}` would lack what the purged instances of `{aggregate}` gave the \
                 stored one; agree to that with `Options::rebuild_without_purged`, or `--rebuild-without-purged {name}`"
            )));
        }
    }
    Ok(())
}

/// Purges `instance` if its last record is at least `min_age` old. Returns whether it has got a new tombstone.
async fn purge(
    node: &LocalNode,
    (rule, min_age): (PurgeRule, Duration),
    instance: &[u8],
    needs: &Needs,
) -> Result<bool, Failure> {
    let context = &*node.context;
    loop {
        let mut commit = Commit::default();
        let last = last_record(&*context.store, instance).await?.ok_or(Failure::Refused(Reason::NotFound))?;
        if tombstone::is(&last) {
            return Ok(delete_before(context, needs, instance, last.version).await.map(|()| false)?);
        }
        let written = Body::of(&last)?.metadata;
        let age = context.now().since(written.time);
        if age < min_age {
            return Ok(false);
        }
        let blobs = (rule.check)(context, &last, age).await?;
        needs.check(instance, last.position)?;
        let body = Body::new(tombstone::NAME, Vec::new(), context.stamp(context.root(None), written.hlc));
        let bodies = vec![body.encode(context.store.format())?];
        commit.appends.push(Append { stream: instance.into(), after: last.version, bodies });
        let stream::Parts { kind, owner, .. } = stream::parts(instance)?;
        if kind == StreamKind::Aggregate && context.store.get(Table::Marks, &tombstone::mark(owner)).await?.is_none() {
            commit.put(Table::Marks, tombstone::mark(owner), Vec::new());
        } else if kind == StreamKind::Saga && node.owners.is_workflow(owner) {
            Summary::write(Some(&Summary::purged(last.version.next())), instance, &mut commit)?;
        }
        for id in blobs {
            release(context, instance, id, &mut commit).await?;
        }
        if needs.commit(context, &Tenant::of(instance), commit).await? {
            return Ok(delete_before(context, needs, instance, last.version.next()).await.map(|()| true)?);
        }
    }
}

async fn last_record(store: &dyn Port, stream: &[u8]) -> Result<Option<Record>, Error> {
    let (mut pages, mut last) = (StreamPages::after(stream, Version::ZERO), None);
    while let Some(mut records) = pages.next(store).await? {
        last = records.pop().or(last);
    }
    Ok(last)
}

/// Has `commit` give up a blob that `instance` holds, to be deleted as soon as no upload can be under way.
async fn release(context: &EngineContext, instance: &[u8], id: BlobId, commit: &mut Commit) -> Result<(), Error> {
    let loaded = Loaded::<BlobRecord>::read(context, &blob::key(&Tenant::of(instance), id)).await?;
    let is_held = |record: &BlobRecord| record.tenure == Tenure::Held && record.holder == tenant::bare(instance);
    if let Some(record) = loaded.record.clone().filter(is_held) {
        // No other instance may list it again.
        let deleting = BlobRecord { tenure: Tenure::Deleting, ..record };
        commit.merge(loaded.replaced_by(Some(&deleting.timed(context.now(), Duration::ZERO)))?);
    }
    Ok(())
}

/// Deletes the records of `instance` before its tombstone at `version`, with its snapshot and its idempotency records.
///
/// The last of the records goes in the last commit. So if none is left, nothing else is either.
async fn delete_before(context: &EngineContext, needs: &Needs, instance: &[u8], version: Version) -> Result<(), Error> {
    let (store, mut unread) = (&*context.store, KeyRange::prefix(&IdempotencyRecord::prefix_of(instance)));
    loop {
        let mut commit = Commit::default();
        let mut records = store.stream(instance, Version::ZERO, PAGE).await?.items;
        records.retain(|record| record.version < version);
        if records.is_empty() {
            return Ok(());
        }
        let claims = store.entries(Table::Claims, unread.clone(), PAGE).await?;
        let is_last = claims.len() < PAGE && records.last().is_some_and(|last| last.version.next() == version);
        if claims.len() < PAGE {
            commit.purged = records.into_iter().map(|record| Record { body: Vec::new(), ..record }).collect();
        }
        for (key, _) in claims.iter().filter(|(key, stored)| !idempotency::outlives_purge(key, stored)) {
            commit.delete(Table::Claims, key.clone());
        }
        commit.delete(Table::Snapshots, instance.into());
        if !needs.commit(context, &Tenant::of(instance), commit).await? {
            continue;
        } else if is_last {
            return Ok(());
        }
        unread.from = claims.last().map_or(unread.from, |(key, _)| KeyRange::after(key));
    }
}
