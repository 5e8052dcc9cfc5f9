//! The handle by which other tasks watch a running consumer and send it requests.

use std::collections::BTreeMap;
use std::pin::pin;

use bombay_runtime::Reply;
use bombay_runtime::platform::Shared;
use futures_util::future::select;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};

use super::changes::{ChangeCursor, Changes, RecentChanges, Standing};
use super::projection::catalog::Catalog;
use super::upstream::Upstream;
use super::watchdog::Watchdog;
use super::workflow::waiters::Waiters;
use crate::domain::order::Incarnation;
use crate::domain::tenant::Tenant;
use crate::store::partition::Partitions;
use crate::{ConsumerStatus, Error, Position, Timestamp};

/// What a consumer's task publishes after each step.
#[derive(Clone, PartialEq)]
pub(crate) struct Progress {
    /// The store's incarnation that the runner works in. It is `None` if no runner has reported.
    pub(super) incarnation: Option<Incarnation>,
    /// The partitions that this node runs the consumer for. The other fields describe only these partitions.
    pub(crate) owned: Partitions,
    /// Every record up to here has been applied, has become a dead letter, or is not for this consumer.
    pub(crate) cursor: Position,
    pub(crate) next_retry: Timestamp,
    /// Whether an index is being built or deleted.
    pub(crate) has_upkeep: bool,
    pub(super) parked: usize,
    /// Why the consumer has stopped or stalled for all tenants, if it has.
    pub(crate) trouble: Option<Error>,
    pub(crate) is_held: bool,
    /// The named tenants for which there is more to say.
    pub(crate) tenants: BTreeMap<Tenant, TenantProgress>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct TenantProgress {
    /// How far the consumer has got with the tenant's records, if it has left some behind.
    pub(crate) cursor: Option<Position>,
    pub(super) parked: usize,
    /// Why the consumer has stopped for this tenant, if it has.
    pub(crate) trouble: Option<Error>,
    pub(super) is_suspended: bool,
}

/// Whose records a wait or a status is about.
#[derive(Clone, Copy)]
pub(crate) enum Whose<'a> {
    Tenant(&'a Tenant),
    /// Those of all tenants that are not suspended.
    All,
}

impl Progress {
    pub(super) fn at(cursor: Position, owned: Partitions) -> Self {
        Self {
            incarnation: None,
            owned,
            cursor,
            next_retry: Timestamp::MAX,
            has_upkeep: false,
            parked: 0,
            trouble: None,
            is_held: false,
            tenants: BTreeMap::new(),
        }
    }

    fn of<'a>(&'a self, whose: Whose<'a>) -> impl Iterator<Item = &'a TenantProgress> {
        let (one, all) = match whose {
            Whose::Tenant(tenant) => (self.tenants.get(tenant), None),
            Whose::All => (None, Some(self.tenants.values().filter(|tenant| !tenant.is_suspended))),
        };
        one.into_iter().chain(all.into_iter().flatten())
    }

    /// Whether the store has been restarted or restored since this was reported, so that the work may be undone.
    pub(crate) fn is_outdated(&self, now: Incarnation) -> bool {
        self.incarnation.is_some_and(|then| then != now)
    }

    pub(crate) fn cursor_of(&self, whose: Whose<'_>) -> Position {
        self.of(whose).filter_map(|tenant| tenant.cursor).fold(self.cursor, Position::min)
    }

    fn trouble_of<'a>(&'a self, whose: Whose<'a>) -> Option<&'a Error> {
        self.trouble.as_ref().or_else(|| self.of(whose).find_map(|tenant| tenant.trouble.as_ref()))
    }
}

/// What an operator asks of a consumer. The consumer's own task carries it out, so its state keeps a single writer.
/// The variants are part of the wire format.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ConsumerRequest {
    Retry(Position),
    Discard(Position),
    Resume,
    /// Resumes the consumer for one tenant.
    ResumeFor(Tenant),
    /// Makes the live views of a projection read its rows again.
    Reread,
    /// Makes the consumer read its checkpoint and its hold again.
    Reload,
}

pub(super) type Answer = Reply<Result<(), Error>>;
pub(super) type PendingRequest = (ConsumerRequest, Answer);

pub(crate) struct ConsumerHandle {
    pub(crate) name: String,
    /// The partitions that the consumer runs in: all of them or, for a projection that is not split, the one whose
    /// holder runs all of it.
    pub(crate) partitions: Partitions,
    pub(crate) progress: watch::Receiver<Progress>,
    pub(crate) watchdog: Shared<Watchdog>,
    pub(super) recent: Option<watch::Receiver<RecentChanges>>,
    pub(crate) catalog: Option<Shared<Catalog>>,
    pub(crate) upstream: Option<Shared<Upstream>>,
    pub(super) waiters: Option<Shared<Waiters>>,
    pub(super) requests: mpsc::Sender<PendingRequest>,
    /// The error for a request when the consumer's task has ended or was never started.
    pub(super) unavailable: Error,
    pub(crate) is_running: bool,
    #[cfg_attr(not(feature = "service"), expect(dead_code))]
    pub(crate) needs_other_service: bool,
}

impl ConsumerHandle {
    pub(crate) fn is_projection(&self) -> bool {
        self.recent.is_some()
    }

    /// How the projection stands, if this node runs all of it and has read its checkpoint.
    pub(crate) fn standing_here(&self, tenant: &Tenant) -> Option<Standing> {
        let is_here = self.is_running && self.progress.borrow().owned.has_all(self.partitions);
        let standing = self.recent.as_ref().filter(|_| is_here)?.borrow().standing.of(tenant);
        standing.state.is_some().then_some(standing)
    }

    /// Why a consumer that runs does not get on: it hangs, or is a mirror that cannot follow its source.
    pub(crate) fn hindrance(&self) -> Option<Error> {
        self.watchdog.trouble().or_else(|| self.upstream.as_ref()?.trouble())
    }

    /// If the consumer is a mirror, waits until it has all that its source has now.
    pub(crate) async fn await_source(&self) -> Result<(), Error> {
        match &self.upstream {
            Some(upstream) if self.is_running => {
                let (mut progress, catching_up) = (self.progress.clone(), upstream.catch_up());
                let stalled = async {
                    let progress = progress.wait_for(|progress| progress.trouble.is_some()).await;
                    Err(progress.ok().and_then(|it| it.trouble.clone()).unwrap_or_else(|| self.unavailable.clone()))
                };
                select(pin!(catching_up), pin!(stalled)).await.factor_first().0
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn ask(&self, request: ConsumerRequest) -> Result<(), Error> {
        let (reply, answer) = Reply::channel();
        self.requests.send((request, reply)).await.map_err(|_| self.unavailable.clone())?;
        answer.await.unwrap_or_else(|_| Err(self.unavailable.clone()))
    }

    pub(crate) async fn changes(&self, cursor: Option<ChangeCursor>) -> Result<Changes, Error> {
        let mut recent = self.recent.clone().ok_or(Error::NotFound)?;
        Ok(recent
            .wait_for(|recent| recent.has_news_since(cursor))
            .await
            .map_err(|_| self.unavailable.clone())?
            .since(cursor))
    }

    /// Waits until this node runs the consumer for `partitions` and its progress satisfies `reached`. It fails rather
    /// than wait for a consumer that has stopped or stalled.
    pub(crate) async fn wait_until(
        &self,
        partitions: Partitions,
        whose: Whose<'_>,
        reached: impl Fn(&Progress) -> bool,
    ) -> Result<(), Error> {
        let partitions = partitions.intersection(self.partitions);
        let reached = |progress: &Progress| {
            partitions == Partitions::NONE || (progress.owned.has_all(partitions) && reached(progress))
        };
        let mut progress = self.progress.clone();
        let seen = progress.wait_for(|progress| reached(progress) || progress.trouble_of(whose).is_some()).await;
        let progress = seen.map_err(|_| self.unavailable.clone())?;
        match progress.trouble_of(whose) {
            Some(trouble) if !reached(&progress) => Err(trouble.clone()),
            _ => Ok(()),
        }
    }

    /// The consumer's status on this node, or `None` if the consumer runs in none of `partitions`.
    pub(crate) async fn status(
        &self,
        partitions: Partitions,
        whose: Whose<'_>,
        head: Position,
    ) -> Result<Option<ConsumerStatus>, Error> {
        self.wait_until(partitions, whose, |_| true)
            .await
            .or_else(|error| if error == self.unavailable { Err(error) } else { Ok(()) })?;
        let progress = self.progress.borrow();
        let (cursor, trouble) = (progress.cursor_of(whose), progress.trouble_of(whose).cloned());
        let (parked, trouble) = match whose {
            Whose::All => (progress.parked, trouble.or_else(|| self.hindrance())),
            Whose::Tenant(_) => (progress.of(whose).map(|tenant| tenant.parked).sum(), trouble),
        };
        let status = ConsumerStatus {
            name: self.name.clone(),
            position: cursor,
            lag: head.get().saturating_sub(cursor.get()),
            parked,
            trouble,
            database: String::new(),
        };
        Ok((partitions.intersection(self.partitions) != Partitions::NONE).then_some(status))
    }
}
