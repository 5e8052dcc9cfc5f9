//! The side effects that are running on this node, so that commands to one id stay one at a time when a lease is handed
//! over.
//!
//! A handover does not wait for them, since one slow effect would then hold up its whole partition. It leaves a mark in
//! the store for each, and the lease's next holder waits for that mark before it runs a command to the same id.

use std::collections::BTreeMap;
use std::time::Duration;

use bombay_runtime::platform::{self, Mutex, Shared, Stopwatch};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::EngineContext;
use crate::Error;
use crate::bus::stream::StreamId;
use crate::domain::codec;
use crate::domain::tenant::Tenant;
use crate::engine::until_stopped;
use crate::store::leases::NodeId;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, Table};

/// How often the next holder looks whether a mark has gone.
const POLL: Duration = Duration::from_millis(50);

pub(crate) struct RunningEffects {
    /// How long an effect that nobody waits for may go on after the bus has begun to shut down.
    pub(crate) drain: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    by_target: BTreeMap<StreamId, Run>,
    /// The partitions that are about to be handed over. No effect starts in them.
    closed: Partitions,
}

struct Run {
    time_limit: Duration,
    /// Dropped with the run, which wakes the task that deletes its mark.
    ended: watch::Sender<()>,
    is_marked: bool,
}

/// Stands for one running effect, until it is dropped.
pub(crate) struct Running {
    context: Shared<EngineContext>,
    target: StreamId,
}

/// The value of a mark. Its fields are the stored format.
#[derive(Serialize, Deserialize)]
struct Mark {
    node: i64,
    time_limit: Duration,
    /// Tells this mark from a later one for the same target.
    nonce: u64,
}

fn mark_key(target: &[u8]) -> Vec<u8> {
    [b"running ", target].concat()
}

impl RunningEffects {
    pub(crate) fn new(drain: Duration) -> Self {
        Self { drain, state: Mutex::new(State::default()) }
    }

    pub(crate) fn is_running_for(&self, tenant: &Tenant) -> bool {
        self.state.lock().by_target.keys().any(|target| tenant.owns(target))
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn is_idle(&self) -> bool {
        self.state.lock().by_target.is_empty()
    }
}

impl EngineContext {
    /// Notes that an effect starts for `target`. It fails if the partition is not this node's, or is being handed over.
    pub(crate) fn start_effect(self: &Shared<Self>, target: &StreamId, time_limit: Duration) -> Result<Running, Error> {
        let (partition, mut state) = (Partition::of(target), self.effects.state.lock());
        if state.closed.has(partition) || !self.placement.assignment().owned.has(partition) {
            return Err(Error::Moved);
        }
        state.by_target.insert(target.clone(), Run { time_limit, ended: watch::Sender::new(()), is_marked: false });
        Ok(Running { context: self.clone(), target: target.clone() })
    }

    /// Lets no further effect start in `leaving`, until the next call, and marks those that run there.
    pub(crate) async fn hand_over_effects(self: &Shared<Self>, leaving: Partitions) -> Result<(), Error> {
        let (mut commit, mut marks) = (Commit::default(), Vec::new());
        {
            let mut state = self.effects.state.lock();
            state.closed = leaving;
            let running = state.by_target.iter().filter(|(target, _)| leaving.has(Partition::of(target)));
            for (target, run) in running.filter(|(_, run)| !run.is_marked) {
                let (node, time_limit) = (self.placement.node.0, run.time_limit);
                let value = codec::encode(&Mark { node, time_limit, nonce: platform::random_u64() })?;
                commit.put(Table::Marks, mark_key(target), value.clone());
                marks.push((target.clone(), value, run.ended.subscribe()));
            }
        }
        if marks.is_empty() {
            return Ok(());
        }
        let committed = self.commit(commit).await;
        for (target, value, mut ended) in marks {
            if committed.is_ok() && ended.has_changed().is_ok() {
                self.effects.state.lock().by_target.entry(target.clone()).and_modify(|run| run.is_marked = true);
            }
            // Shutting down waits for this receiver, so the mark is deleted before the store is closed.
            let (context, stop) = (self.clone(), self.stop.subscribe());
            platform::spawn(async move {
                let _ = ended.changed().await;
                context.delete_mark(&target, value).await;
                drop(stop);
            });
        }
        Ok(committed.map(drop)?)
    }

    /// Waits until no effect for `target` runs on an earlier holder of its partition.
    pub(crate) async fn await_earlier_holder(&self, target: &[u8]) -> Result<(), Error> {
        let (key, waited) = (mark_key(target), Stopwatch::start());
        while self.placement.has_leases
            && let Some(value) = self.store.get(Table::Marks, &key).await?
        {
            let Mark { node, time_limit, .. } = codec::decode(&value)?;
            // A node leaves its mark behind if it dies, or cannot reach the store.
            let has_gone =
                self.placement.renewal.lock().as_ref().is_some_and(|last| !last.members.contains(&NodeId(node)));
            if has_gone || waited.elapsed() > time_limit {
                self.delete_mark(target, value).await;
                break;
            }
            until_stopped(&mut self.stop.subscribe(), platform::sleep(POLL)).await.ok_or(Error::ShutDown)?;
        }
        Ok(())
    }

    /// A failure only makes the next command to `target` wait for the time limit.
    async fn delete_mark(&self, target: &[u8], value: Vec<u8>) {
        let mut commit = Commit::default();
        commit.expect(Table::Marks, mark_key(target), Some(value));
        commit.delete(Table::Marks, mark_key(target));
        let _ = self.commit(commit).await;
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let run = self.context.effects.state.lock().by_target.remove(&self.target);
        // Dropping the run wakes a task, so that happens outside the lock.
        drop(run);
    }
}
