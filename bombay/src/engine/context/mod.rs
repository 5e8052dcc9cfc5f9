//! The one context that all parts of the engine share: the store, the clocks, the leases and the signal to stop.
//!
//! Every commit that writes something goes through [`EngineContext::commit`], which keeps the timer and the stored
//! logical clock in step with it.

pub(crate) mod chunk_news;
pub(crate) mod keyring;
pub(crate) mod placement;
pub(crate) mod residence;
pub(crate) mod running_effects;
pub(crate) mod snapshot_tasks;
pub(crate) mod unseen_writes;

use std::time::Duration;

use bombay_runtime::platform::{self, Shared};
use tokio::sync::watch;

use self::chunk_news::ChunkNews;
use self::keyring::Keyring;
use self::placement::Placement;
use self::residence::TenantNews;
use self::running_effects::RunningEffects;
use self::snapshot_tasks::SnapshotTasks;
use self::unseen_writes::UnseenWrites;
use super::time::clock::{BEFORE_HISTORY, Clock};
use super::time::due::DueEntry;
use super::time::hlc::HybridClock;
use super::time::timer::Timer;
use crate::bus::call::Call;
use crate::bus::lineage;
use crate::domain::blob::kind;
use crate::domain::metadata::{ImportKind, Lineage};
use crate::domain::order::Incarnation;
use crate::store::Access;
use crate::store::blobs::BlobStore;
use crate::store::port::{Commit, CommitError, Port, Table};
use crate::{Error, Metadata, Position, Timestamp};

/// How long a commit that the store has refused as outdated waits for this node to recover.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct EngineContext {
    /// The place of this store among the bus's databases. Each has an engine, and so a context, of its own.
    pub(crate) database: usize,
    pub(crate) store: Shared<dyn Port>,
    pub(crate) access: Access,
    pub(crate) placement: Placement,
    pub(crate) unseen_writes: UnseenWrites,
    pub(crate) clock: Clock,
    pub(crate) hlc: HybridClock,
    pub(crate) timer: Timer,
    pub(crate) snapshots: SnapshotTasks,
    pub(crate) effects: RunningEffects,
    pub(crate) tenant_news: TenantNews,
    pub(crate) chunk_news: ChunkNews,
    /// Where the bytes of blobs are. All databases of a bus share it.
    pub(crate) blobs: Option<BlobStore>,
    /// The kinds of blob whose uploads the application checks.
    pub(crate) checked_blobs: Vec<kind::Terms>,
    pub(crate) keyring: Keyring,
    /// Whether instances of some aggregate, saga or workflow can be purged.
    pub(crate) purges: bool,
    /// Whether the bus has been opened for a replay.
    pub(crate) is_replay: bool,
    /// How long the id of a command that wrote no events is remembered.
    pub(crate) remember_for: Duration,
    /// Changes whenever this node has added to the log, so that a cluster can tell the other nodes.
    pub(crate) log_grew: watch::Sender<()>,
    /// Why this bus can never store anything again, once that is so.
    pub(crate) fatal: watch::Sender<Option<Error>>,
    /// Becomes true at shutdown. Each background task holds a receiver, so the channel closes when the last one ends.
    pub(crate) stop: watch::Sender<bool>,
}

impl EngineContext {
    pub(crate) fn is_stopping(&self) -> bool {
        *self.stop.borrow()
    }

    /// The store's incarnation, as far as this node knows it. Take it before the reads that a commit rests on.
    pub(crate) fn incarnation(&self) -> Incarnation {
        self.placement.assignment().incarnation
    }

    pub(crate) fn fail_for_good(&self, cause: Error) {
        self.fatal.send_if_modified(|fatal| fatal.is_none() && fatal.replace(cause).is_none());
    }

    /// Fails if the bus takes no new work, because it is read-only or is shutting down.
    pub(crate) fn check_writable(&self) -> Result<(), Error> {
        match self.access {
            Access::ReadOnly => Err(Error::ReadOnly),
            Access::ReadWrite if self.is_stopping() => Err(Error::ShutDown),
            Access::ReadWrite => Ok(()),
        }
    }

    pub(crate) fn blob_store(&self) -> Result<&BlobStore, Error> {
        let cure = "give it one with `Options::blobs`, or with `--blobs`";
        self.blobs.as_ref().ok_or_else(|| Error::Wiring(format!("the bus has blobs and no store for them; {cure}")))
    }

    /// The time for what happens now. Until a replay has begun, that is no history, and has the real time.
    pub(crate) fn now(&self) -> Timestamp {
        Some(self.clock.now())
            .filter(|now| !self.is_replay || *now != BEFORE_HISTORY)
            .unwrap_or_else(|| Clock::Platform.now())
    }

    /// Metadata for a record that is written now. Its logical clock is above `after_hlc`.
    pub(crate) fn stamp(&self, lineage: Lineage, after_hlc: u64) -> Metadata {
        self.stamp_at(None, lineage, after_hlc)
    }

    /// Like [`stamp`](Self::stamp), for a record that has the `time` of imported history, if there is one.
    pub(crate) fn stamp_at(&self, time: Option<Timestamp>, lineage: Lineage, after_hlc: u64) -> Metadata {
        let now = self.now();
        Metadata { time: time.unwrap_or(now), hlc: self.hlc.stamp(now, after_hlc), lineage, ..Metadata::default() }
    }

    /// The lineage that starts a new chain of causes. `trace` is an OpenTelemetry trace id and span id.
    pub(crate) fn root(&self, trace: Option<(u128, u64)>) -> Lineage {
        Lineage { import: self.is_replay.then_some(ImportKind::Replay), ..lineage::root(trace) }
    }

    /// The lineage of a timer that fires now. Outside a replay it loses the mark of imported history, so that the
    /// commands which follow from it are really sent.
    pub(crate) fn of_timer(&self, set_by: Lineage) -> Lineage {
        Lineage { import: set_by.import.filter(|kind| *kind == ImportKind::Replay && self.is_replay), ..set_by }
    }

    /// Metadata for a record that follows from the record at `position`, whose metadata is `cause`.
    pub(crate) fn stamp_caused_by(&self, position: Position, cause: &Metadata) -> Metadata {
        let time = cause.is_imported().then_some(cause.time);
        Metadata { tenant: cause.tenant.clone(), ..self.stamp_at(time, lineage::caused_by(position, cause), cause.hlc) }
    }

    /// Metadata for a record that `call` writes.
    pub(crate) fn stamp_call(&self, call: &Call) -> Metadata {
        let envelope = call.envelope();
        Metadata {
            command: Some(call.name().into()),
            command_id: Some(envelope.id.clone()),
            principal: envelope.principal.clone(),
            part: envelope.part,
            tenant: envelope.tenant.clone(),
            ..self.stamp_at(envelope.time, envelope.lineage, envelope.after_hlc)
        }
    }

    /// Fails if `stamp`, another process's logical clock, is more than a day ahead. This node's logical clock would
    /// jump forward to it, and could never go back.
    #[cfg(feature = "multi-thread")]
    pub(crate) fn check_stamp(&self, stamp: u64) -> Result<(), Error> {
        let tomorrow = (self.clock.now() + Duration::from_hours(24)).since(crate::Timestamp::UNIX_EPOCH);
        let is_near = stamp >> 32 <= tomorrow.as_secs() || stamp <= self.hlc.tick();
        is_near
            .then_some(())
            .ok_or_else(|| Error::Invalid("the sender's logical clock is more than a day ahead".into()))
    }

    /// Stores `commit`, and returns the log's last position just after it. It is refused with [`Error::Paused`] if it
    /// changes the data of a tenant that is not writable here.
    ///
    /// If this future is dropped, the timer may not learn of the commit's due entries until the next start. Where the
    /// application can drop the future, use [`commit_detached`](Self::commit_detached).
    pub(crate) async fn commit(&self, mut commit: Commit) -> Result<Position, CommitError> {
        let has_records = !commit.appends.is_empty() || !commit.notes.is_empty();
        if has_records {
            commit.clock = self.hlc.tick();
        }
        commit.may_meet_purge = self.purges;
        let added = commit.writes.iter().filter(|cell| cell.table == Table::Due && cell.value.is_some());
        let earliest = added.filter_map(|cell| DueEntry::time_of(&cell.key)).min();
        let expected = commit.expects.iter().filter(|cell| cell.table == Table::Accumulators);
        let accumulators: Vec<_> = expected.map(|head| head.key.clone()).collect();
        let tenants = residence::add_fences(&mut commit);
        let guarded = self.keyring.guard(&mut commit).map_err(CommitError::Refused)?;
        #[cfg(feature = "metrics")]
        let taken = bombay_runtime::platform::Stopwatch::start();
        let committed = self.commit_in_step(commit).await;
        #[cfg(feature = "metrics")]
        metrics::histogram!("bombay_commit_seconds").record(taken.elapsed());
        self.keyring.note_outcome(&guarded, &committed);
        if committed == Err(CommitError::Conflict) && !tenants.is_empty() {
            Box::pin(self.check_fences(&tenants)).await.map_err(CommitError::Refused)?;
        }
        if matches!(committed, Err(CommitError::Unknown(_))) {
            self.unseen_writes.note_unknown_commit();
        }
        if let Some(cause) = committed.as_ref().err().and_then(|_| self.store.lasting_failure()) {
            self.fail_for_good(cause);
        }
        if has_records {
            // Sending fails outside a cluster, where nobody listens, and that does no harm.
            let _ = self.log_grew.send(());
        }
        if !accumulators.is_empty() {
            self.chunk_news.announce(&accumulators);
        }
        if let Some(time) = earliest {
            self.timer.wake_by(time);
        }
        committed
    }

    /// Passes `commit` to the store. If the store has been restarted or restored, this waits for the node to recover,
    /// and reports a conflict, upon which the caller reads again. A commit that rests on no read is sent again instead.
    async fn commit_in_step(&self, commit: Commit) -> Result<Position, CommitError> {
        let known = commit.incarnation.unwrap_or_else(|| self.incarnation());
        let can_resend = self.placement.has_leases && commit.incarnation.is_none() && commit.fences.is_empty();
        let copy = can_resend.then(|| commit.clone());
        let decided_in = commit.incarnation;
        match self.store.commit(commit).await {
            Err(CommitError::Outdated) => self.placement.recheck_leases(),
            Err(error) => return Err(error),
            Ok(head) => {
                if let Some(incarnation) = decided_in {
                    self.unseen_writes.note_confirmed(incarnation, head);
                }
                return Ok(head);
            }
        }
        let recovered = platform::timeout(RECOVERY_TIMEOUT, self.placement.until(|now| now.incarnation != known)).await;
        let failed = || CommitError::Refused(Error::Store("it has been restarted or restored".into()));
        match (recovered, copy) {
            (None, _) => Err(failed()),
            (Some(()), None) => Err(CommitError::Conflict),
            (Some(()), Some(copy)) => self
                .store
                .commit(copy)
                .await
                .map_err(|error| if error == CommitError::Outdated { failed() } else { error }),
        }
    }

    /// Makes sure that what has been read in `incarnation` is durable, for an answer that is given without a commit.
    ///
    /// PostgreSQL shows a commit that its synchronous standby does not have yet, if the wait for the standby was cut
    /// short. An empty commit waits for the standby again. It fails with a conflict if the store has gone back.
    pub(crate) async fn confirm(&self, incarnation: Incarnation) -> Result<(), Error> {
        if self.unseen_writes.are_possible() && self.access == Access::ReadWrite {
            self.commit_in_step(Commit { incarnation: Some(incarnation), ..Commit::default() }).await?;
        }
        Ok(())
    }

    /// Like [`confirm`](Self::confirm), for the log up to `position`. It costs nothing if a commit has shown as much.
    pub(crate) async fn confirm_log(&self, incarnation: Incarnation, position: Position) -> Result<(), Error> {
        if self.unseen_writes.is_confirmed(incarnation, position) { Ok(()) } else { self.confirm(incarnation).await }
    }

    /// Makes sure that no earlier commit with an unknown outcome can still be stored. Call this before a read that must
    /// show whether such a commit was stored.
    pub(crate) async fn barrier(&self) -> Result<(), Error> {
        self.unseen_writes.barrier(self.commit_in_step(Commit::default())).await
    }

    /// Like [`commit`](Self::commit), for a caller to whom a conflict is no error. Returns false after one.
    pub(crate) async fn try_commit(&self, commit: Commit) -> Result<bool, Error> {
        match self.commit(commit).await {
            Ok(_) => Ok(true),
            Err(CommitError::Conflict) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// Like [`try_commit`](Self::try_commit), for a caller that would try again in the same incarnation. It fails once
    /// the store has left that, since each further try would conflict as well.
    pub(crate) async fn try_in_incarnation(&self, commit: Commit) -> Result<bool, Error> {
        let incarnation = commit.incarnation;
        match self.try_commit(commit).await? {
            false if incarnation.is_some_and(|known| known != self.incarnation()) => Err(Error::Conflict),
            is_stored => Ok(is_stored),
        }
    }

    /// Like [`commit`](Self::commit), but runs to its end in a task of its own, even if the caller stops waiting.
    pub(crate) async fn commit_detached(self: &Shared<Self>, commit: Commit) -> Result<Position, CommitError> {
        let (reply, answer) = bombay_runtime::Reply::channel();
        let context = self.clone();
        bombay_runtime::platform::spawn(async move { reply.send(context.commit(commit).await) });
        answer.await.unwrap_or(Err(CommitError::Unknown(Error::ShutDown)))
    }
}
