//! Builds a new rule's table of holders from the log, and deletes that of a rule which is gone.
//!
//! A build looks at all instances as they were at one position, since a release without the rule may still be writing.
//! Each page is committed with the rule's status, so a build goes on after a crash, and two nodes can share it.

use bombay_runtime::platform;
use futures_util::future::try_join_all;

use super::UniqueRules;
use super::holders::{self, Holders};
use super::rule::{Rule, RuleId, Span};
use super::status::{Phase, Status};
use crate::domain::key_range::KeyRange;
use crate::domain::order::Incarnation;
use crate::engine::context::EngineContext;
use crate::store::partition::Partitions;
use crate::store::port::{Commit, Table};
use crate::{Error, Position, Version};

/// How many records are read, or entries deleted, for one commit.
pub(super) const PAGE: usize = 1_024;
/// The most duplicates that an error names. The log has them all.
const MAX_NAMED: usize = 20;

/// What to do on finding that two instances hold one value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnDuplicate {
    Fail,
    /// Both keep the value, and nobody else can claim it until both have released it.
    Warn,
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
                self.context.try_in_incarnation(commit).await?;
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
            let now = match was {
                Some(status @ Status { phase: Phase::Built, .. }) => return Ok(status),
                Some(Status { phase: Phase::Clearing, .. }) => {
                    clear(context, rule.id, incarnation).await?;
                    continue;
                }
                Some(status @ Status { phase: Phase::Building(done), since, .. }) if done < since => {
                    Status { phase: Phase::Building(self.build_page(rule, done, since, &mut commit).await?), ..status }
                }
                Some(status) => {
                    if on_duplicate == OnDuplicate::Fail
                        && let Some(duplicates) = self.duplicates(rule).await?
                    {
                        // The next start must begin anew, since they will have been mended after `since`.
                        Status::replace(rule.id, was, Some(Status { phase: Phase::Clearing, ..status }), &mut commit)?;
                        context.try_in_incarnation(commit).await?;
                        clear(context, rule.id, incarnation).await?;
                        return Err(Error::Wiring(duplicates));
                    }
                    Status { phase: Phase::Built, ..status }
                }
                None => {
                    let since = store.refresh().await?;
                    tracing::info!(records = since.get(), "checking the stored instances against the new {rule}");
                    Status { phase: Phase::Building(Position::ZERO), stale: Partitions::ALL, since }
                }
            };
            Status::replace(rule.id, was, Some(now), &mut commit)?;
            context.try_in_incarnation(commit).await?;
        }
    }

    /// Adds to `commit` the instances that began in the page after `done`, as they were at `end`. Returns the position up
    /// to which that has got.
    async fn build_page(
        &self,
        rule: &Rule,
        done: Position,
        end: Position,
        commit: &mut Commit,
    ) -> Result<Position, Error> {
        let page = self.context.store.log(done, PAGE).await?;
        let records = page.items.iter().take_while(|record| record.position <= end);
        let firsts = records.filter(|record| record.version == Version::ZERO.next() && rule.covers(&record.stream));
        self.index(rule, firsts.map(|record| &record.stream[..]).collect(), Span::At(end), commit).await?;
        Ok(page.items.last().filter(|_| page.more).map_or(end, |record| record.position.min(end)))
    }

    /// Describes the values that have several holders in the table, if there are any.
    async fn duplicates(&self, rule: &Rule) -> Result<Option<String>, Error> {
        let (mut range, mut named, mut count) = (KeyRange::prefix(&rule.id.0), Vec::new(), 0);
        loop {
            let page = self.context.store.scan(Table::Unique, &range, PAGE).await?;
            for (key, value) in &page.items {
                if let [first, second, ..] = &holders::decode(Some(value))?[..] {
                    count += 1;
                    let name = || rule.describe_duplicate(key, [first, second]);
                    named.extend((count <= MAX_NAMED).then(name));
                }
            }
            match page.items.last().filter(|_| page.more) {
                Some((last, _)) => range.from = KeyRange::after(last),
                None => break,
            }
        }
        let cure = "release them under the release before, or exempt them in the rule";
        Ok((count > 0).then(|| format!("stored values break the {rule}, {count} in all: {}; {cure}", named.join(", "))))
    }

    /// Makes `commit` store what the instances with these `streams` hold at the end of `span`, and nothing that they held
    /// earlier in it. It logs each value that then has two holders.
    pub(super) async fn index(
        &self,
        rule: &Rule,
        streams: Vec<&[u8]>,
        span: Span,
        commit: &mut Commit,
    ) -> Result<(), Error> {
        let (store, mut reads) = (&*self.context.store, Vec::new());
        reads.extend(streams.iter().map(|stream| rule.history((store, &self.context.keyring), stream, span)));
        let mut changes = Vec::new();
        for (stream, history) in streams.iter().zip(try_join_all(reads).await?) {
            changes.extend(history.into_iter().map(|(value, is_held)| (rule.id.key(stream, &value), *stream, is_held)));
        }
        let keys = changes.iter().map(|(key, ..)| &key[..]).collect();
        let mut holders = Holders::default().read(store, keys).await?;
        changes.iter().for_each(|(key, stream, is_held)| holders.set(key, stream, *is_held));
        for (key, stream, _) in &changes {
            if let Some(rival) = holders.rival(key, stream) {
                tracing::warn!("{}, which breaks the {rule}", rule.describe_duplicate(key, [stream, rival]));
            }
        }
        holders.write_to(commit);
        Ok(())
    }
}

/// Deletes the entries and the status of `rule`, for as long as that status is `Clearing`.
pub(super) async fn clear(
    context: &EngineContext,
    rule: RuleId,
    incarnation: Option<Incarnation>,
) -> Result<(), Error> {
    while let was @ Some(Status { phase: Phase::Clearing, .. }) = Status::read(&*context.store, rule).await? {
        let entries = context.store.scan(Table::Unique, &KeyRange::prefix(&rule.0), PAGE).await?.items;
        let mut commit = Commit { incarnation, ..Commit::default() };
        Status::replace(rule, was, was.filter(|_| !entries.is_empty()), &mut commit)?;
        entries.into_iter().for_each(|(key, _)| commit.delete(Table::Unique, key));
        context.try_in_incarnation(commit).await?;
        platform::yield_now().await;
    }
    Ok(())
}
