//! A connection's writer task. It sends commits to the store in groups, and injects the ways in which a group can fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bombay_runtime::Reply;
use tokio::sync::mpsc;

use super::Connection;
use crate::simulation::faults::OperationFault;
use crate::simulation::process::{Phase, Process};
use crate::simulation::trace::TraceEvent;
use crate::store::port::{Commit, CommitError};
use crate::store::timeline::Landmark;
use crate::{Error, Position};

type Committed = Result<Position, CommitError>;
/// The answer to each commit of a group, and the store's landmark after the group.
type Stored = Result<(Vec<Committed>, Landmark), CommitError>;

#[expect(clippy::large_enum_variant, reason = "all jobs but the last are commits")]
pub(super) enum Job {
    Commit(Commit, Reply<Committed>),
    Close,
}

#[derive(Clone, Copy, PartialEq)]
enum CommitOutcome {
    Confirmed,
    /// The group is not stored, and the sender is told so.
    Refused,
    /// The group is not stored, and the sender does not know whether it is.
    Lost,
    /// The group is stored, though not yet on the standby, and the sender does not know whether it is.
    Unconfirmed,
    /// The group is stored after the sender has given up, unless a later group from that sender has arrived first.
    Late,
}

struct Writer {
    connection: Arc<Connection>,
    /// The highest sequence number among this writer's groups that have reached the store. A group that arrives late
    /// with a lower number is dropped.
    latest: Arc<AtomicU64>,
    sent: u64,
    is_poisoned: bool,
}

fn fault() -> Error {
    Error::Store("a simulated fault".into())
}

pub(super) async fn write(connection: Arc<Connection>, mut queue: mpsc::Receiver<Job>) {
    let mut writer = Writer { connection, latest: Arc::default(), sent: 0, is_poisoned: false };
    let (mut jobs, mut is_open) = (Vec::new(), true);
    while is_open && queue.recv_many(&mut jobs, usize::MAX).await > 0 {
        is_open = !jobs.iter().any(|job| matches!(job, Job::Close));
        let commits = jobs.drain(..).filter_map(|job| match job {
            Job::Commit(commit, reply) => Some((commit, reply)),
            Job::Close => None,
        });
        let (commits, replies): (Vec<_>, Vec<_>) = commits.unzip();
        if !commits.is_empty() {
            let answers = writer.commit(commits).await.unwrap_or_else(|error| vec![Err(error); replies.len()]);
            replies.into_iter().zip(answers).for_each(|(reply, answer)| reply.send(answer));
        }
    }
}

/// Stores a group that has arrived, whose sender knew the store as `known`.
fn store(connection: &Connection, known: Landmark, commits: Vec<Commit>, outcome: CommitOutcome) -> Stored {
    let world = connection.world();
    if !connection.disk().continues_from(known) {
        return Err(CommitError::Outdated);
    }
    let store_one = |commit: Commit| match commit.incarnation {
        Some(incarnation) if incarnation != known.incarnation => Err(CommitError::Outdated),
        _ => world.store(connection.disk(), connection.sender(), commit),
    };
    let answers = commits.into_iter().map(store_one).collect();
    if outcome == CommitOutcome::Confirmed {
        connection.disk().replicated.store(connection.disk().head().get(), Relaxed);
    }
    Ok((answers, connection.disk().landmark()))
}

impl Writer {
    fn draw_outcome(&self) -> CommitOutcome {
        let world = self.connection.world();
        if !world.should_inject(OperationFault::FailedCommit) {
            return CommitOutcome::Confirmed;
        }
        let outcomes = [
            (CommitOutcome::Lost, "has a commit fail"),
            (CommitOutcome::Unconfirmed, "is told that a commit failed, though it went through"),
            (CommitOutcome::Refused, "has a commit refused"),
            (CommitOutcome::Late, "gives up on a commit that is still on its way"),
        ];
        let (outcome, text) =
            outcomes[world.draw(|rng| rng.usize(..if self.connection.disk().is_shared() { 4 } else { 2 }))];
        world.trace(Some(self.connection.node), TraceEvent::Fault(text.into()));
        outcome
    }

    async fn commit(&mut self, commits: Vec<Commit>) -> Result<Vec<Committed>, CommitError> {
        if self.is_poisoned {
            // Let simulated time pass. Otherwise a caller that retries at once would keep the clock from ever reaching
            // the restart that `poison` has scheduled.
            self.connection.world().pause(1..2).await;
            return Err(CommitError::Refused(Error::Store("it takes no writes until it is opened again".into())));
        }
        match (self.draw_outcome(), self.connection.disk().is_shared()) {
            (CommitOutcome::Confirmed, _) => {
                let arrived = self.send(commits, 0..8, CommitOutcome::Confirmed).await;
                let stored = arrived.map_err(|_| CommitError::Unknown(fault()))?;
                self.connection.cross_network().await.map_err(CommitError::Unknown)?;
                let (answers, landmark) = stored?;
                self.connection.timeline.advance(landmark);
                Ok(answers)
            }
            (CommitOutcome::Refused, _) => Err(CommitError::Refused(fault())),
            (outcome, is_shared) => {
                match outcome {
                    _ if !is_shared => self.poison(if outcome == CommitOutcome::Lost { Vec::new() } else { commits }),
                    CommitOutcome::Unconfirmed => drop(self.send(commits, 0..8, outcome).await),
                    CommitOutcome::Late => drop(self.send(commits, 5..3_000, outcome)),
                    _ => {}
                }
                Err(CommitError::Unknown(fault()))
            }
        }
    }

    /// Sends a group of commits to the store, after a random delay within `millis`. A group on its way to PostgreSQL
    /// arrives even if its process dies. With the embedded store, the group is lost if the process dies before the
    /// sync.
    fn send(
        &mut self,
        commits: Vec<Commit>,
        millis: std::ops::Range<u64>,
        outcome: CommitOutcome,
    ) -> bombay_runtime::Answer<Stored> {
        self.sent += 1;
        let (connection, latest, number) = (self.connection.clone(), self.latest.clone(), self.sent);
        // The real PostgreSQL store sends a commit that has SQL statements separately from the numbered groups, so such
        // a commit is stored even if a later group has arrived first.
        let is_unnumbered = commits.iter().all(|commit| !commit.statements.is_empty());
        let ((reply, answer), known) = (Reply::channel(), connection.timeline.landmark());
        connection.world().in_flight.fetch_add(1, Relaxed);
        Process::outside(&connection.process.world).spawn_task(async move {
            let world = connection.world();
            world.pause(millis).await;
            let has_arrived = connection.cross_network().await.is_ok();
            if !connection.disk().is_shared() && connection.process.phase() == Phase::Dead {
                world.trace(Some(connection.node), TraceEvent::Fault("has lost a write that was not synced".into()));
            } else if has_arrived && (is_unnumbered || latest.fetch_max(number, Relaxed) < number) {
                reply.send(store(&connection, known, commits, outcome));
            }
            world.in_flight.fetch_sub(1, Relaxed);
        });
        answer
    }

    /// Simulates a failed sync of the embedded store: the store refuses all further writes, and the process is soon
    /// restarted, as an operator would do. `written` holds the commits that reached the disk despite the failure.
    fn poison(&mut self, written: Vec<Commit>) {
        self.is_poisoned = true;
        let (process, disk) = (self.connection.process.clone(), self.connection.disk());
        *disk.unconfirmed.lock() = written;
        process.world.in_flight.fetch_add(1, Relaxed);
        Process::outside(&process.world).spawn_task(async move {
            process.world.pause(1..2_000).await;
            if process.phase() != Phase::Dead {
                process.world.trace(process.node, TraceEvent::Fault("is killed, as its store takes no writes".into()));
                process.set_phase(Phase::Dead);
            }
            process.world.in_flight.fetch_sub(1, Relaxed);
        });
    }
}
