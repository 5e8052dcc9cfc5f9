//! A running consumer, seen from outside.

use bombay_runtime::Reply;
use tokio::sync::{mpsc, watch};

use crate::{Error, Position, Timestamp};

#[derive(Clone, PartialEq)]
pub(in crate::engine) struct Progress {
    /// Every record up to here is applied, a dead letter, or none of its business.
    pub(in crate::engine) cursor: Position,
    pub(in crate::engine) next_retry: Timestamp,
    pub(in crate::engine) parked: usize,
    /// Why it makes no progress.
    pub(in crate::engine) trouble: Option<Error>,
}

impl Progress {
    pub(in crate::engine) fn at(cursor: Position) -> Self {
        Self { cursor, next_retry: Timestamp::MAX, parked: 0, trouble: None }
    }
}

/// What an operator asks. It goes through the consumer, which is the one writer of its state.
#[derive(Clone, Copy)]
pub(in crate::engine) enum Request {
    Retry(Position),
    Discard(Position),
    Resume,
}

pub(super) type Asked = (Request, Reply<Result<(), Error>>);

pub(in crate::engine) struct Handle {
    pub(in crate::engine) name: String,
    pub(in crate::engine) progress: watch::Receiver<Progress>,
    pub(super) requests: mpsc::Sender<Asked>,
    /// What to answer when no task is running.
    pub(super) gone: Error,
}

impl Handle {
    pub(in crate::engine) async fn ask(&self, request: Request) -> Result<(), Error> {
        let (reply, answer) = Reply::channel();
        self.requests.send((request, reply)).await.map_err(|_| self.gone.clone())?;
        answer.await.unwrap_or_else(|_| Err(self.gone.clone()))
    }

    /// Fails instead of waiting for a consumer that is in trouble.
    pub(in crate::engine) async fn wait_until(&self, reached: impl Fn(&Progress) -> bool) -> Result<(), Error> {
        let mut progress = self.progress.clone();
        let seen = progress.wait_for(|progress| reached(progress) || progress.trouble.is_some()).await;
        let progress = seen.map_err(|_| self.gone.clone())?;
        match &progress.trouble {
            Some(trouble) if !reached(&progress) => Err(trouble.clone()),
            _ => Ok(()),
        }
    }

    pub(in crate::engine) fn status(&self, head: Position) -> ConsumerStatus {
        let Progress { cursor, parked, trouble, .. } = self.progress.borrow().clone();
        ConsumerStatus {
            name: self.name.clone(),
            position: cursor,
            lag: head.get().saturating_sub(cursor.get()),
            parked,
            trouble,
        }
    }
}

/// How far a saga, its commands, a projection or a sink has got.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConsumerStatus {
    /// `saga:NAME`, `commands:NAME`, `projection:NAME@VERSION`, `sink:NAME`, or `bus` for
    /// scheduled and told commands.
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
