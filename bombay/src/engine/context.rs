//! What every part of the engine shares: the store, the clocks and the signal to stop.

use std::pin::pin;
use std::time::Duration;

use bombay_runtime::platform::Shared;
use futures_util::future::{Either, select};
use tokio::sync::watch;

use super::clock::{Clock, Logical, backoff};
use super::due::Due;
use super::placement::Placement;
use super::snapshot::Snapshotter;
use super::timer::Timers;
use crate::bus::call::Call;
use crate::domain::metadata::Lineage;
use crate::store::Access;
use crate::store::port::{Commit, CommitError, Port, Table};
use crate::{Error, Metadata, Position};

pub(crate) struct Core {
    pub(crate) store: Shared<dyn Port>,
    pub(super) access: Access,
    pub(crate) placement: Placement,
    #[cfg(feature = "zenoh")]
    pub(super) link: Option<super::integration::link::Link>,
    pub(super) clock: Clock,
    pub(crate) logical: Logical,
    pub(crate) timers: Timers,
    pub(super) snapshotter: Snapshotter,
    /// How long the id of a command that wrote no events is remembered.
    pub(super) remember_for: Duration,
    /// Changes whenever this bus has added to the log.
    pub(crate) written: watch::Sender<()>,
    /// Each background task holds a receiver, so the last one to end closes the channel.
    pub(crate) stop: watch::Sender<bool>,
}

impl Core {
    /// Metadata for something that happens now.
    pub(super) fn stamp(&self, lineage: Lineage, after_hlc: u64) -> Metadata {
        let time = self.clock.now();
        Metadata { time, hlc: self.logical.stamp(time, after_hlc), lineage, ..Metadata::default() }
    }

    pub(super) fn stamp_call(&self, call: &Call) -> Metadata {
        Metadata {
            command: Some(call.name().into()),
            command_id: Some(call.0.id.clone()),
            principal: call.0.principal.clone(),
            ..self.stamp(call.0.lineage, call.0.after_hlc)
        }
    }

    /// A stamp from far in the future would drag this clock there for good.
    #[cfg(any(feature = "zenoh", feature = "simulation"))]
    pub(crate) fn check_stamp(&self, stamp: u64) -> Result<(), Error> {
        let tomorrow = (self.clock.now() + Duration::from_hours(24)).since(crate::Timestamp::UNIX_EPOCH);
        let is_near = stamp >> 32 <= tomorrow.as_secs() || stamp <= self.logical.ceiling();
        is_near
            .then_some(())
            .ok_or_else(|| Error::Invalid("the sender's logical clock is more than a day ahead".into()))
    }

    /// If this is cancelled, the timer may miss what the commit made due until the next start.
    pub(super) async fn commit(&self, mut commit: Commit) -> Result<Position, CommitError> {
        let has_records = !commit.appends.is_empty() || !commit.notes.is_empty();
        if has_records {
            commit.clock = self.logical.ceiling();
        }
        let added = commit.writes.iter().filter(|cell| cell.table == Table::Due && cell.value.is_some());
        let earliest = added.filter_map(|cell| Due::time_of(&cell.key)).min();
        #[cfg(feature = "metrics")]
        let taken = bombay_runtime::platform::Stopwatch::start();
        let committed = self.store.commit(commit).await;
        #[cfg(feature = "metrics")]
        metrics::histogram!("bombay_commit_seconds").record(taken.elapsed());
        if has_records && self.placement.is_shared {
            self.written.send_replace(());
        }
        if let Some(time) = earliest {
            self.timers.lower_to(time);
        }
        committed
    }

    /// A commit that goes through to its end even if the caller stops waiting.
    pub(super) async fn commit_detached(self: &Shared<Self>, commit: Commit) -> Result<Position, CommitError> {
        let (reply, answer) = bombay_runtime::Reply::channel();
        let core = self.clone();
        bombay_runtime::platform::spawn(async move { reply.send(core.commit(commit).await) });
        answer.await.unwrap_or(Err(CommitError::Unknown(Error::ShutDown)))
    }
}

/// Runs `work` until it ends or the bus stops, even if it had stopped before the first poll.
pub(crate) async fn until_stopped<T>(stop: &mut watch::Receiver<bool>, work: impl Future<Output = T>) -> Option<T> {
    let stopped = async { drop(stop.wait_for(|stopped| *stopped).await) };
    match select(pin!(stopped), pin!(work)).await {
        Either::Left(_) => None,
        Either::Right((output, _)) => Some(output),
    }
}

/// Counts a background task's failures in a row, and spaces out its attempts.
#[derive(Default)]
pub(super) struct Setbacks(u32);

impl Setbacks {
    /// After this many, whoever waits for the task is told.
    const STALLED: u32 = 5;

    /// Returns the error once the task counts as stalled.
    pub(super) fn record(&mut self, task: &str, error: Error) -> Option<Error> {
        self.0 = self.0.saturating_add(1);
        tracing::warn!(task, %error, attempt = self.0, "starting again from what is stored");
        (self.0 >= Self::STALLED).then(|| Error::Stopped { consumer: task.into(), reason: error.to_string() })
    }

    pub(super) async fn pause(&self) {
        bombay_runtime::platform::sleep(backoff(Duration::from_millis(5), self.0, Duration::from_secs(5))).await;
    }
}
