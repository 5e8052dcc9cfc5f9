//! Whether this node's own workers run, and the figures that a monitor watches.

use std::time::Duration;

use bombay_runtime::platform;

use super::MAX_ITEMS;
use super::context::until_stopped;
use super::due::{Due, Task};
use super::handle::Bus;
use super::wiring::CommandBus;
use crate::Error;
use crate::store::Access;
use crate::store::partition::Partitions;
use crate::store::port::{Commit, Span, Table};

/// A store that takes longer to answer counts as away.
const PATIENCE: Duration = Duration::from_secs(2);

/// One consumer, as far as this node runs it.
pub(crate) struct Worker {
    pub(crate) name: String,
    pub(crate) lag: u64,
    pub(crate) is_up: bool,
    waits_for_others: bool,
}

impl<B: CommandBus> Bus<B> {
    pub(crate) fn workers(&self) -> Vec<Worker> {
        let (core, consumers) = (&self.engine.core, &self.engine.station.consumers);
        let head = core.store.head().borrow().get();
        let workers = consumers.iter().map(|consumer| {
            let has_ended = consumer.is_running && consumer.progress.has_changed().is_err();
            let progress = consumer.progress.borrow();
            let lag = if progress.share == Partitions::NONE { 0 } else { head.saturating_sub(progress.cursor.get()) };
            let is_up = !has_ended && progress.trouble.is_none();
            Worker { name: consumer.name.clone(), lag, is_up, waits_for_others: consumer.waits_for_others }
        });
        workers.collect()
    }

    /// The names of the consumers that have stopped here, and `timer` and `store` if they fail.
    pub(crate) async fn failing(&self) -> Vec<String> {
        let core = &self.engine.core;
        let probe = async {
            core.store.refresh().await?;
            // After a failed sync the embedded store still reads. An empty commit tells, and writes nothing.
            if core.access == Access::ReadWrite && !core.placement.is_shared {
                core.store.commit(Commit::default()).await?;
            }
            Ok::<_, Error>(())
        };
        let store_fails = platform::timeout(PATIENCE, probe).await != Some(Ok(()));
        let others = [("timer", core.timers.0.borrow().stalled.is_some()), ("store", store_fails)];
        // An outbox is left out, or one service that is down would take its producers out of service too.
        let is_failing = |worker: &Worker| !worker.is_up && !worker.waits_for_others;
        let stopped = self.workers().into_iter().filter(is_failing).map(|worker| worker.name);
        stopped.chain(others.into_iter().filter(|(_, fails)| *fails).map(|(name, _)| name.into())).collect()
    }

    /// Deadlines and ticks of all nodes whose time came over a second ago, up to 10,000.
    pub(crate) async fn count_overdue(&self) -> Result<usize, Error> {
        let core = &self.engine.core;
        let span = Span { from: Vec::new(), until: Some(Due::first_key_at(core.clock.now() - Duration::from_secs(1))) };
        let entries = core.store.entries(Table::Due, span, MAX_ITEMS).await?;
        Ok(entries
            .iter()
            .filter_map(|(key, _)| Due::parse(key))
            .filter(|due| !matches!(due.task, Task::ForgetClaim(_)))
            .count())
    }

    /// Up to 10,000.
    pub(crate) async fn count_dead_letters(&self) -> Result<usize, Error> {
        Ok(self.engine.core.store.entries(Table::DeadLetters, Span::default(), MAX_ITEMS).await?.len())
    }

    /// Ends when the bus begins to shut down. It does not keep the bus open.
    pub(crate) fn stopping(&self) -> impl Future<Output = ()> + use<B> {
        let mut stop = self.engine.core.stop.subscribe();
        async move {
            until_stopped(&mut stop, std::future::pending::<()>()).await;
        }
    }
}
