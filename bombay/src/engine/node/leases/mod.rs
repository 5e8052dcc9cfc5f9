//! The lease manager: a task that renews this node's leases, takes and hands over partitions, and polls the store for
//! what other nodes have written and for signs that it has gone back. It runs only on a store that has leases.

mod plan;
mod recovery;

use std::pin::pin;
use std::time::Duration;

use bombay_runtime::platform::{self, Shared, Stopwatch};
use futures_util::future::select;
use tokio::sync::watch;

use super::peers::Peers;
use crate::Error;
use crate::engine::context::EngineContext;
use crate::engine::context::placement::Renewal;
use crate::store::leases::{Heartbeat, LeaseState, Leases, Membership};
use crate::store::timeline::Continuity;

pub(crate) const DEFAULT_LEASE: Duration = Duration::from_secs(3);
const BEATS_PER_LEASE: u32 = 12;
/// The shortest time between two heartbeats, however often a recheck of the leases is requested.
const SHORTEST_BEAT: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Serving,
    HandingOver,
    Left,
}

/// The handle on the task that renews this node's leases. Dropping it makes the node give up its leases in the
/// background.
pub(crate) struct LeaseManager {
    phase: watch::Sender<Phase>,
    /// Becomes true when no lease is left to hand over. The task drops its sender once the node has left.
    handed_over: watch::Receiver<bool>,
    lease: Duration,
}

struct Heartbeats {
    context: Shared<EngineContext>,
    peers: Option<Shared<dyn Peers>>,
    lease: Duration,
    last_renewal: Stopwatch,
    /// The time since this node reached the store again, after failing to for a third of a lease period.
    since_outage: Option<Stopwatch>,
}

impl LeaseManager {
    /// Starts the task, and returns once the store has admitted this node. A node that runs without a cluster shuts all
    /// others out, but it may have just died, so this tries for two lease periods before it gives up.
    pub(crate) async fn start(
        context: Shared<EngineContext>,
        peers: Option<Shared<dyn Peers>>,
        lease: Duration,
    ) -> Result<Self, Error> {
        recovery::register_metrics();
        let (mut heartbeats, waited) = (
            Heartbeats { context, peers, lease, last_renewal: Stopwatch::start(), since_outage: None },
            Stopwatch::start(),
        );
        loop {
            let is_late = waited.elapsed() > 2 * lease;
            match heartbeats.beat(Phase::Serving).await {
                Ok(state) if state.is_admitted => break,
                Ok(_) if is_late => return Err(Error::Locked("this PostgreSQL schema".into())),
                Err(error) if is_late => return Err(error),
                _ => platform::sleep(lease / BEATS_PER_LEASE).await,
            }
        }
        let ((phase, phases), (done, handed_over)) = (watch::channel(Phase::Serving), watch::channel(false));
        platform::spawn(heartbeats.run(phases, done));
        Ok(Self { phase, handed_over, lease })
    }

    /// Passes this node's leases to the other members, and waits for that for at most one lease period.
    pub(crate) async fn hand_over(&self) {
        self.phase.send_if_modified(|phase| {
            *phase == Phase::Serving && std::mem::replace(phase, Phase::HandingOver) != Phase::HandingOver
        });
        platform::timeout(self.lease, async { drop(self.handed_over.clone().wait_for(|done| *done).await) }).await;
    }

    /// Frees the leases that are left, and waits until the task has ended.
    pub(crate) async fn leave(&self) {
        self.phase.send_replace(Phase::Left);
        let _ = self.handed_over.clone().wait_for(|_| false).await;
    }
}

impl Heartbeats {
    fn leases(&self) -> Result<&dyn Leases, Error> {
        self.context.store.leases().ok_or_else(|| Error::Wiring("a cluster needs the PostgreSQL store".into()))
    }

    async fn run(mut self, mut phases: watch::Receiver<Phase>, handed_over: watch::Sender<bool>) {
        let me = self.context.placement.node;
        for count in (0..BEATS_PER_LEASE).cycle() {
            platform::sleep(SHORTEST_BEAT).await;
            let (recheck, phase) = (self.context.placement.recheck_requested(), phases.changed());
            platform::timeout(self.lease / BEATS_PER_LEASE, async { _ = select(pin!(recheck), pin!(phase)).await })
                .await;
            let phase = *phases.borrow_and_update();
            if phase == Phase::Left || phases.has_changed().is_err() {
                break;
            }
            match self.beat(phase).await {
                Ok(state) if phase == Phase::HandingOver => {
                    let has_successor = state.members.iter().any(|node| self.is_reachable(*node));
                    handed_over
                        .send_replace(!has_successor || state.leases.iter().all(|lease| lease.holder != Some(me)));
                }
                Ok(_) => {}
                Err(error @ Error::NewerFormat { .. }) => self.context.fail_for_good(error),
                Err(error) => tracing::warn!(%error, "the leases were not renewed"),
            }
            // Nothing announces a commit that is stored late, after its outcome was reported as unknown, and another
            // node's hint can be lost. So the due queue and the log's head are polled. In a cluster, `cluster::hints`
            // polls the head.
            if count % 4 == 0 {
                self.context.timer.rescan();
                if self.peers.is_none() {
                    // A failure is ignored here, since the consumers report a store that cannot be reached.
                    platform::timeout(self.lease / BEATS_PER_LEASE, self.context.store.refresh()).await;
                }
            }
        }
        if let Err(error) = async { self.leases()?.leave(me).await }.await {
            tracing::warn!(%error, "the leases are left to lapse");
        }
    }

    fn is_reachable(&self, node: crate::store::leases::NodeId) -> bool {
        self.peers.as_ref().is_some_and(|peers| peers.is_reachable(node))
    }

    /// Sends a heartbeat to the store, and then takes or hands over the leases that `plan::moves` chooses.
    async fn beat(&mut self, phase: Phase) -> Result<LeaseState, Error> {
        let node = self.context.placement.node;
        let membership = match (&self.peers, phase) {
            (None, _) => Membership::Alone,
            (Some(_), Phase::Serving) => Membership::Member,
            (Some(_), _) => Membership::Leaving,
        };
        let suspects = self.peers.as_ref().map(|peers| peers.lost()).unwrap_or_default();
        let heartbeat = Heartbeat { node, membership, lease: self.lease, suspects };
        let mut state = self.renew(&heartbeat).await?;
        if std::mem::replace(&mut self.last_renewal, Stopwatch::start()).elapsed() > self.lease / 3 {
            self.since_outage = Some(Stopwatch::start());
        }
        // If the store was down, the other nodes could not renew either. They get one lease period to do so before this
        // node evicts them.
        if state.is_admitted
            && state.has_lapsed
            && self.since_outage.as_ref().is_some_and(|back| back.elapsed() < self.lease)
        {
            return Ok(state);
        }
        let leases = self.leases()?;
        // This takes two rounds: the first admits this node and evicts the nodes whose heartbeats are overdue, and the
        // second takes the leases which that freed.
        for _ in 0..2 {
            let moves = plan::moves(node, &state.members, &state.leases, |node| self.is_reachable(node));
            let leaving = moves.iter().filter(|step| step.to != node).map(|step| step.from.partition);
            self.context.hand_over_effects(leaving.collect()).await?;
            if moves.is_empty() && state.is_admitted && !state.has_lapsed {
                break;
            }
            leases.rearrange(&heartbeat, &moves).await?;
            state = self.renew(&heartbeat).await?;
            self.peers.iter().for_each(|peers| peers.leases_changed());
        }
        Ok(state)
    }

    /// Renews the leases, recovers if the store has changed under this node, and tells the rest of the node.
    async fn renew(&self, heartbeat: &Heartbeat) -> Result<LeaseState, Error> {
        let (context, leases) = (&self.context, self.leases()?);
        let mut state = leases.renew(heartbeat).await?;
        if !matches!(state.continuity, Continuity::Unbroken(_)) {
            recovery::recover(context, leases, state.continuity).await?;
            // The leases are read again, so that they are never older than the incarnation which they are used in.
            state = leases.renew(heartbeat).await?;
        }
        let Continuity::Unbroken(incarnation) = state.continuity else {
            context.placement.recheck_leases();
            return Err(Error::Store("it has changed again while this node recovered".into()));
        };
        // The clock is raised before a new partition is served, so that new events sort after the last holder's.
        context.hlc.observe(state.clock);
        if context.placement.update(incarnation, &state.leases) {
            context.timer.rescan();
        }
        let (is_admitted, members) = (state.is_admitted, state.members.clone());
        *context.placement.renewal.lock() =
            Some(Renewal { age: Stopwatch::start(), lease: self.lease, is_admitted, members });
        Ok(state)
    }
}
