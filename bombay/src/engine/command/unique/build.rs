//! Builds a new rule's table of holders from the log, and deletes that of a rule which is gone.
//!
//! A build looks at all instances as they were at one position, since a release without the rule may still be writing.
//! Each page is committed with the rule's status, so a build goes on after a crash, and two nodes can share it.

use bombay_runtime::platform;
use futures_util::future::try_join_all;

use super::UniqueRules;
use super::holders::Holders;
use super::rule::{Rule, RuleId, Span};
use super::status::{Phase, Status};
use crate::domain::key_range::KeyRange;
use crate::domain::order::Incarnation;
use crate::engine::context::EngineContext;
use crate::store::partition::Partitions;
use crate::store::port::{Commit, CommitError, Table};
use crate::{Error, Position, Version};

/// How many records are read, or entries deleted, for one commit.
pub(super) const PAGE: usize = 1_024;

/// What to do on finding that two instances hold one value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnDuplicate {
    Fail,
    /// Both keep the value, and nobody else can claim it until both have released it.
    Warn,
}

/// Stores `commit`, and returns false if it has conflicted, so that its caller should read again.
pub(super) async fn try_commit(context: &EngineContext, commit: Commit) -> Result<bool, Error> {
    let incarnation = commit.incarnation;
    match context.commit(commit).await {
        Err(CommitError::Conflict) if incarnation.is_none_or(|known| known == context.incarnation()) => Ok(false),
        committed => Ok(committed.map(|_| true)?),
    }
}

impl UniqueRules {
    /// Builds the rules that are new to the store. It fails if the stored instances break one.
    pub(crate) async fn build_all(&self) -> Result<(), Error> {
        for rule in &self.rules {
            // A rule that was built, and that no node has enforced since, is as good as new.
            if let was @ Some(status @ Status { phase: Phase::Built, stale: Partitions::ALL, since }) =
                Status::read(&*self.context.store, rule.id).await?
                && since < self.context.store.refresh().await?
            {
                let mut commit = Commit::default();
                Status::replace(rule.id, was, Some(Status { phase: Phase::Clearing, ..status }), &mut commit)?;
                try_commit(&self.context, commit).await?;
            }
            self.build(rule, None, OnDuplicate::Fail).await?;
        }
        Ok(())
    }

    /// Returns the rule's status once that is `Built`. `incarnation` is `None` before this node knows the store's.
    pub(super) async fn build(
        &self,
        rule: &Rule,
        incarnation: Option<Incarnation>,
        on_duplicate: OnDuplicate,
    ) -> Result<Status, Error> {
        let (context, store) = (&*self.context, &*self.context.store);
        loop {
            let (was, mut commit) = (Status::read(store, rule.id).await?, Commit { incarnation, ..Commit::default() });
            let (now, duplicate) = match was {
                Some(status @ Status { phase: Phase::Built, .. }) => return Ok(status),
                Some(Status { phase: Phase::Clearing, .. }) => {
                    clear(context, rule.id, incarnation).await?;
                    continue;
                }
                Some(status @ Status { phase: Phase::Building(done), .. }) => {
                    self.build_page(rule, status, done, &mut commit).await?
                }
                None => {
                    let since = store.refresh().await?;
                    tracing::info!(records = since.get(), "checking the stored instances against the new {rule}");
                    (Status { phase: Phase::Building(Position::ZERO), stale: Partitions::ALL, since }, None)
                }
            };
            let Some(duplicate) = duplicate.filter(|_| on_duplicate == OnDuplicate::Fail) else {
                Status::replace(rule.id, was, Some(now), &mut commit)?;
                try_commit(context, commit).await?;
                continue;
            };
            // The next start must begin anew, since the duplicate will have been mended after `since`.
            let mut commit = Commit { incarnation, ..Commit::default() };
            Status::replace(rule.id, was, Some(Status { phase: Phase::Clearing, ..now }), &mut commit)?;
            if try_commit(context, commit).await? {
                clear(context, rule.id, incarnation).await?;
                let cure = "release one of them under the release before, or exempt it in the rule";
                return Err(Error::Wiring(format!("{duplicate}; {cure}")));
            }
        }
    }

    /// Adds to `commit` the instances that began in the page after `done`. Returns the next status, and any duplicate.
    async fn build_page(
        &self,
        rule: &Rule,
        status: Status,
        done: Position,
        commit: &mut Commit,
    ) -> Result<(Status, Option<String>), Error> {
        let page = self.context.store.log(done, PAGE).await?;
        let records = page.items.iter().take_while(|record| record.position <= status.since);
        let firsts = records.filter(|record| record.version == Version::ZERO.next() && rule.covers(&record.stream));
        let streams = firsts.map(|record| &record.stream[..]).collect();
        let duplicate = self.index(rule, streams, Span::At(status.since), commit).await?;
        let next = page.items.last().map(|record| record.position).filter(|last| page.more && *last < status.since);
        Ok((Status { phase: next.map_or(Phase::Built, Phase::Building), ..status }, duplicate))
    }

    /// Makes `commit` store what the instances with these `streams` hold at the end of `span`, and nothing that they held
    /// earlier in it. Describes a value that then has two holders, if there is one.
    pub(super) async fn index(
        &self,
        rule: &Rule,
        streams: Vec<&[u8]>,
        span: Span,
        commit: &mut Commit,
    ) -> Result<Option<String>, Error> {
        let (store, mut reads) = (&*self.context.store, Vec::new());
        reads.extend(streams.iter().map(|stream| rule.history(store, stream, span)));
        let mut changes = Vec::new();
        for (stream, history) in streams.iter().zip(try_join_all(reads).await?) {
            changes.extend(history.into_iter().map(|(value, is_held)| (rule.id.key(&value), *stream, is_held)));
        }
        let keys = changes.iter().map(|(key, ..)| &key[..]).collect();
        let mut holders = Holders::default().read(store, keys).await?;
        changes.iter().for_each(|(key, stream, is_held)| holders.set(key, stream, *is_held));
        let duplicate = changes.iter().find_map(|(key, stream, _)| {
            Some(rule.describe_duplicate(RuleId::value_in(key), [stream, holders.rival(key, stream)?]))
        });
        holders.write_to(commit);
        duplicate.iter().for_each(|duplicate| tracing::warn!("{duplicate}"));
        Ok(duplicate)
    }
}

/// Deletes the entries and the status of `rule`, for as long as that status is `Clearing`.
pub(super) async fn clear(
    context: &EngineContext,
    rule: RuleId,
    incarnation: Option<Incarnation>,
) -> Result<(), Error> {
    while let was @ Some(Status { phase: Phase::Clearing, .. }) = Status::read(&*context.store, rule).await? {
        let entries = context.store.scan(Table::Unique, &KeyRange::prefix(&rule.key(&[])), PAGE).await?.items;
        let mut commit = Commit { incarnation, ..Commit::default() };
        Status::replace(rule, was, was.filter(|_| !entries.is_empty()), &mut commit)?;
        entries.into_iter().for_each(|(key, _)| commit.delete(Table::Unique, key));
        try_commit(context, commit).await?;
        platform::yield_now().await;
    }
    Ok(())
}
