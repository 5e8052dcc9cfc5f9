//! Whether the store can hold writes that this process has not seen.
//!
//! That can happen in two ways on a store that several processes share: another node has written, or a commit of this
//! node's ended with an unknown outcome and is stored afterwards. A decision that rests on an earlier read could then
//! run a command twice, or answer from a stale state. Each guard against that asks [`UnseenWrites::are_possible`], so
//! that a store with one writer does not pay for the guard.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use bombay_runtime::platform::Mutex;

use crate::domain::order::Incarnation;
use crate::store::port::{CommitError, Port};
use crate::{Error, Position};

pub(crate) struct UnseenWrites {
    are_possible: bool,
    /// How many of this process's commits have ended with an unknown outcome.
    unknown: AtomicU64,
    /// The value of `unknown` at the last `barrier`. Those commits can no longer be stored late.
    behind_barrier: AtomicU64,
    /// How far the log is known to be durable, on the standby too, from a commit of this process.
    confirmed: Mutex<(Incarnation, Position)>,
}

impl UnseenWrites {
    /// With several databases, a tenant can also come back with what it has been given in another.
    pub(crate) fn of(store: &dyn Port, has_several_databases: bool) -> Self {
        Self {
            are_possible: store.leases().is_some() || has_several_databases,
            unknown: AtomicU64::new(0),
            behind_barrier: AtomicU64::new(0),
            confirmed: Mutex::new(Default::default()),
        }
    }

    pub(crate) fn are_possible(&self) -> bool {
        self.are_possible
    }

    pub(super) fn note_unknown_commit(&self) {
        if self.are_possible {
            self.unknown.fetch_add(1, SeqCst);
        }
    }

    /// Notes that a commit which was decided in `incarnation` has succeeded, and left the log at `head`.
    pub(super) fn note_confirmed(&self, incarnation: Incarnation, head: Position) {
        if self.are_possible {
            let mut confirmed = self.confirmed.lock();
            *confirmed = (incarnation, if confirmed.0 == incarnation { head.max(confirmed.1) } else { head });
        }
    }

    pub(super) fn is_confirmed(&self, incarnation: Incarnation, position: Position) -> bool {
        let confirmed = *self.confirmed.lock();
        confirmed.0 == incarnation && confirmed.1 >= position
    }

    /// Makes sure that no commit of this process whose outcome is unknown can be stored after this returns, so that a
    /// read shows whether it was stored. This costs nothing while there is no such commit.
    ///
    /// An empty commit is enough, since the PostgreSQL store refuses a commit of its writer task once it has taken a
    /// later one. A commit with a projection's SQL does not go through that task, and is guarded by its checkpoint
    /// instead.
    pub(super) async fn barrier(
        &self,
        empty_commit: impl Future<Output = Result<Position, CommitError>>,
    ) -> Result<(), Error> {
        let unknown = self.unknown.load(SeqCst);
        if unknown > self.behind_barrier.load(SeqCst) {
            empty_commit.await?;
            self.behind_barrier.fetch_max(unknown, SeqCst);
        }
        Ok(())
    }
}
