//! A running consumer, seen from outside.

use bombay_runtime::Reply;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};

use super::changes::{Changes, Mark, Recent};
use crate::store::partition::Partitions;
use crate::{Error, Position, Timestamp};

#[derive(Clone, PartialEq)]
pub(in crate::engine) struct Progress {
    /// The partitions that this speaks for.
    pub(in crate::engine) share: Partitions,
    /// Every record up to here is applied, a dead letter, or none of its business.
    pub(in crate::engine) cursor: Position,
    pub(in crate::engine) next_retry: Timestamp,
    pub(super) parked: usize,
    /// Why it makes no progress.
    pub(in crate::engine) trouble: Option<Error>,
}

impl Progress {
    pub(super) fn at(cursor: Position, share: Partitions) -> Self {
        Self { share, cursor, next_retry: Timestamp::MAX, parked: 0, trouble: None }
    }
}

/// What an operator asks. It goes through the consumer, which is the one writer of its state.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Retry(Position),
    Discard(Position),
    Resume,
    /// Makes the live views of a projection read its rows again.
    Reread,
}

pub(super) type Asked = (Request, Reply<Result<(), Error>>);

pub(crate) struct Handle {
    pub(in crate::engine) name: String,
    /// The leases that it runs under: all of them, or a projection's one.
    pub(in crate::engine) partitions: Partitions,
    pub(in crate::engine) progress: watch::Receiver<Progress>,
    pub(super) recent: Option<watch::Receiver<Recent>>,
    pub(super) requests: mpsc::Sender<Asked>,
    /// What to answer when no task is running.
    pub(super) gone: Error,
    pub(in crate::engine) is_running: bool,
    #[cfg_attr(not(feature = "service"), expect(dead_code))]
    pub(in crate::engine) waits_for_others: bool,
}

impl Handle {
    pub(in crate::engine) async fn ask(&self, request: Request) -> Result<(), Error> {
        let (reply, answer) = Reply::channel();
        self.requests.send((request, reply)).await.map_err(|_| self.gone.clone())?;
        answer.await.unwrap_or_else(|_| Err(self.gone.clone()))
    }

    pub(in crate::engine) async fn changes(&self, mark: Option<Mark>) -> Result<Changes, Error> {
        let mut recent = self.recent.clone().ok_or(Error::NotFound)?;
        Ok(recent.wait_for(|recent| recent.has_passed(mark)).await.map_err(|_| self.gone.clone())?.since(mark))
    }

    /// Fails instead of waiting for a consumer that is in trouble.
    pub(in crate::engine) async fn wait_until(
        &self,
        partitions: Partitions,
        reached: impl Fn(&Progress) -> bool,
    ) -> Result<(), Error> {
        let partitions = partitions.shared_with(self.partitions);
        let reached = |progress: &Progress| {
            partitions == Partitions::NONE || (progress.share.has_all(partitions) && reached(progress))
        };
        let mut progress = self.progress.clone();
        let seen = progress.wait_for(|progress| reached(progress) || progress.trouble.is_some()).await;
        let progress = seen.map_err(|_| self.gone.clone())?;
        match &progress.trouble {
            Some(trouble) if !reached(&progress) => Err(trouble.clone()),
            _ => Ok(()),
        }
    }

    /// `None` where it has nothing to do in `partitions`.
    pub(in crate::engine) async fn status(
        &self,
        partitions: Partitions,
        head: Position,
    ) -> Result<Option<ConsumerStatus>, Error> {
        self.wait_until(partitions, |_| true)
            .await
            .or_else(|error| if error == self.gone { Err(error) } else { Ok(()) })?;
        let Progress { cursor, parked, trouble, .. } = self.progress.borrow().clone();
        let status = ConsumerStatus {
            name: self.name.clone(),
            position: cursor,
            lag: head.get().saturating_sub(cursor.get()),
            parked,
            trouble,
        };
        Ok((partitions.shared_with(self.partitions) != Partitions::NONE).then_some(status))
    }
}

/// How far a saga, its commands, a projection or a sink has got.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConsumerStatus {
    /// `saga:NAME`, `commands:NAME`, `projection:NAME@VERSION`, `sink:NAME`, `outbox:RECEIVER`,
    /// `inbox:PRODUCER`, or `bus` for scheduled and told commands.
    pub name: String,
    /// Every event up to here has been applied or is a dead letter.
    pub position: Position,
    /// How many positions that is behind the end of the log.
    pub lag: u64,
    /// How many dead letters hold up their key.
    pub parked: usize,
    /// Why it has stopped or stalled, if it has.
    pub trouble: Option<Error>,
}

/// One status for each consumer, from those of the nodes that run a part of it.
pub(in crate::engine) fn merge(parts: Vec<ConsumerStatus>) -> Vec<ConsumerStatus> {
    let mut merged: Vec<ConsumerStatus> = Vec::new();
    for part in parts {
        match merged.iter_mut().find(|whole| whole.name == part.name) {
            Some(whole) => {
                (whole.position, whole.lag) = (whole.position.min(part.position), whole.lag.max(part.lag));
                whole.parked += part.parked;
                whole.trouble = whole.trouble.take().or(part.trouble);
            }
            None => merged.push(part),
        }
    }
    merged.sort_by(|a, b| a.name.cmp(&b.name));
    merged
}
