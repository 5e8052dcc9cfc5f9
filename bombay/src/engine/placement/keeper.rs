//! Renews this node's leases, takes and hands over its part, and polls for what other nodes wrote.

use std::pin::pin;
use std::time::Duration;

use bombay_runtime::platform::{self, Shared, Stopwatch};
use futures_util::future::select;
use tokio::sync::watch;

use super::{Share, plan};
use crate::engine::context::Core;
use crate::engine::peers::Peers;
use crate::store::leases::{Heartbeat, Leases, Roster, Standing};
use crate::store::partition::Partitions;
use crate::{Error, Timestamp};

pub(crate) const LEASE: Duration = Duration::from_secs(3);
const BEATS_PER_LEASE: u32 = 12;
/// However often the leases are doubted, the store is asked no more often than this.
const SHORTEST_BEAT: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Serving,
    HandingOver,
    Gone,
}

/// Dropping it makes the node leave in the background.
pub(in crate::engine) struct Keeper {
    phase: watch::Sender<Phase>,
    /// Whether nothing is left to hand over. Its sender is dropped once the node has left.
    handed_over: watch::Receiver<bool>,
    lease: Duration,
}

struct Beats {
    core: Shared<Core>,
    peers: Option<Shared<dyn Peers>>,
    lease: Duration,
    last_renewal: Stopwatch,
    /// Since this node last got through to the store after a long silence.
    back_for: Option<Stopwatch>,
}

impl Keeper {
    /// Returns once the node is admitted. One that it cannot join may just have died, so it waits for a lease.
    pub(in crate::engine) async fn start(
        core: Shared<Core>,
        peers: Option<Shared<dyn Peers>>,
        lease: Duration,
    ) -> Result<Self, Error> {
        let (mut beats, waited) =
            (Beats { core, peers, lease, last_renewal: Stopwatch::start(), back_for: None }, Stopwatch::start());
        loop {
            let is_late = waited.elapsed() > 2 * lease;
            match beats.beat(Phase::Serving).await {
                Ok(roster) if roster.is_admitted => break,
                Ok(_) if is_late => return Err(Error::Locked("this PostgreSQL schema".into())),
                Err(error) if is_late => return Err(error),
                _ => platform::sleep(lease / BEATS_PER_LEASE).await,
            }
        }
        let ((phase, phases), (done, handed_over)) = (watch::channel(Phase::Serving), watch::channel(false));
        platform::spawn(beats.run(phases, done));
        Ok(Self { phase, handed_over, lease })
    }

    pub(in crate::engine) async fn hand_over(&self) {
        self.phase.send_if_modified(|phase| {
            *phase == Phase::Serving && std::mem::replace(phase, Phase::HandingOver) != Phase::HandingOver
        });
        platform::timeout(self.lease, async { drop(self.handed_over.clone().wait_for(|done| *done).await) }).await;
    }

    pub(in crate::engine) async fn leave(&self) {
        self.phase.send_replace(Phase::Gone);
        let _ = self.handed_over.clone().wait_for(|_| false).await;
    }
}

impl Beats {
    fn leases(&self) -> Result<&dyn Leases, Error> {
        self.core.store.leases().ok_or_else(|| Error::Wiring("a cluster needs the PostgreSQL store".into()))
    }

    async fn run(mut self, mut phases: watch::Receiver<Phase>, handed_over: watch::Sender<bool>) {
        let me = self.core.placement.node;
        for count in (0..BEATS_PER_LEASE).cycle() {
            platform::sleep(SHORTEST_BEAT).await;
            let (doubt, phase) = (self.core.placement.doubt.notified(), phases.changed());
            platform::timeout(self.lease / BEATS_PER_LEASE, async { _ = select(pin!(doubt), pin!(phase)).await }).await;
            let phase = *phases.borrow_and_update();
            if phase == Phase::Gone || phases.has_changed().is_err() {
                break;
            }
            match self.beat(phase).await {
                Ok(roster) if phase == Phase::HandingOver => {
                    let has_heir = roster.members.iter().any(|node| self.is_reachable(*node));
                    handed_over.send_replace(!has_heir || roster.leases.iter().all(|lease| lease.holder != Some(me)));
                }
                Ok(_) => {}
                Err(error) => tracing::warn!(%error, "the leases were not renewed"),
            }
            // Another node's hint may have been lost, and a commit that was given up on may have landed since.
            if count % 4 == 0 {
                self.core.timers.lower_to(Timestamp::MIN);
                if self.peers.is_none() {
                    // The consumers report a store that is away.
                    platform::timeout(self.lease / BEATS_PER_LEASE, self.core.store.refresh()).await;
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

    async fn beat(&mut self, phase: Phase) -> Result<Roster, Error> {
        let node = self.core.placement.node;
        let standing = match (&self.peers, phase) {
            (None, _) => Standing::Alone,
            (Some(_), Phase::Serving) => Standing::Member,
            (Some(_), _) => Standing::Leaving,
        };
        let suspects = self.peers.as_ref().map(|peers| peers.lost()).unwrap_or_default();
        let heartbeat = Heartbeat { node, standing, lease: self.lease, suspects };
        let mut roster = self.leases()?.renew(&heartbeat).await?;
        self.publish(&roster);
        if std::mem::replace(&mut self.last_renewal, Stopwatch::start()).elapsed() > self.lease / 3 {
            self.back_for = Some(Stopwatch::start());
        }
        // If the store was away, the others could not renew either, so they get a lease in which to do so.
        if roster.is_admitted
            && roster.has_lapsed
            && self.back_for.as_ref().is_some_and(|back| back.elapsed() < self.lease)
        {
            return Ok(roster);
        }
        let leases = self.leases()?;
        // Admission and eviction come first, and the moves that they allow after them.
        for _ in 0..2 {
            let moves = plan::moves(node, &roster.members, &roster.leases, |node| self.is_reachable(node));
            if moves.is_empty() && roster.is_admitted && !roster.has_lapsed {
                break;
            }
            leases.rearrange(&heartbeat, &moves).await?;
            roster = leases.renew(&heartbeat).await?;
            self.publish(&roster);
            self.peers.iter().for_each(|peers| peers.leases_changed());
        }
        Ok(roster)
    }

    fn publish(&self, roster: &Roster) {
        let core = &self.core;
        // Before any new partition is served, so that its streams' clocks go on rising here.
        core.logical.observe_stamp(roster.clock);
        let held =
            Partitions::ALL.iter().zip(&roster.leases).filter(|(_, lease)| lease.holder == Some(core.placement.node));
        let share = Share { mine: held.map(|(partition, _)| partition).collect(), leases: roster.leases[..].into() };
        if core.placement.share.send_if_modified(|known| std::mem::replace(known, share.clone()) != share) {
            core.placement.reshared.notify_waiters();
            core.timers.lower_to(Timestamp::MIN);
        }
    }
}
