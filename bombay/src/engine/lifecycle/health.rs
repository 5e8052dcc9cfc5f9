//! Whether this node's consumers, timer and store work, and the figures that a monitor watches.

use std::time::Duration;

use bombay_runtime::platform;

use crate::Error;
use crate::domain::key_range::KeyRange;
use crate::engine::node::LocalNode;
use crate::engine::time::due::{DueEntry, DueTask};
use crate::engine::{MAX_ITEMS, until_stopped};
use crate::store::partition::Partitions;
use crate::store::port::Table;

/// A store that takes longer than this to answer a probe counts as failing.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Health<'a>(pub(in crate::engine) &'a LocalNode);

/// The health of one consumer, in the partitions that this node holds.
pub(crate) struct ConsumerHealth {
    pub(crate) name: String,
    pub(crate) lag: u64,
    pub(crate) is_up: bool,
    needs_other_service: bool,
}

impl Health<'_> {
    pub(crate) fn consumers(&self) -> Vec<ConsumerHealth> {
        let head = self.0.context.store.head().borrow().get();
        let consumers = self.0.consumers.iter().map(|consumer| {
            let has_ended = consumer.is_running && consumer.progress.has_changed().is_err();
            let progress = consumer.progress.borrow();
            ConsumerHealth {
                name: consumer.name.clone(),
                lag: if progress.owned == Partitions::NONE { 0 } else { head.saturating_sub(progress.cursor.get()) },
                is_up: !has_ended && progress.trouble.is_none(),
                needs_other_service: consumer.needs_other_service,
            }
        });
        consumers.collect()
    }

    /// The names of the consumers that have stopped on this node, and `timer` and `store` if those fail.
    pub(crate) async fn failing(&self) -> Vec<String> {
        let context = &self.0.context;
        let store_fails = platform::timeout(PROBE_TIMEOUT, context.store.probe(context.access)).await != Some(Ok(()));
        let others = [("timer", context.timer.is_stalled()), ("store", store_fails)];
        // An outbox is left out. Otherwise a service that is down would make the services that send to it unready too.
        let is_failing = |consumer: &ConsumerHealth| !consumer.is_up && !consumer.needs_other_service;
        let stopped = self.consumers().into_iter().filter(is_failing).map(|consumer| consumer.name);
        stopped.chain(others.into_iter().filter(|(_, fails)| *fails).map(|(name, _)| name.into())).collect()
    }

    /// Counts the deadlines and ticks, of all nodes, that should have fired over a second ago, up to 10,000.
    pub(crate) async fn count_overdue(&self) -> Result<usize, Error> {
        let context = &self.0.context;
        let until = Some(DueEntry::first_key_at(context.clock.now() - Duration::from_secs(1)));
        let entries = context.store.entries(Table::Due, KeyRange { from: Vec::new(), until }, MAX_ITEMS).await?;
        let overdue = entries.iter().filter_map(|(key, _)| DueEntry::parse(key));
        Ok(overdue.filter(|due| !matches!(due.task, DueTask::ExpireIdempotencyRecord(_))).count())
    }

    /// Counts the stored dead letters, up to 10,000.
    pub(crate) async fn count_dead_letters(&self) -> Result<usize, Error> {
        Ok(self.0.context.store.entries(Table::DeadLetters, KeyRange::default(), MAX_ITEMS).await?.len())
    }

    /// A future that ends when the bus begins to shut down. It does not keep the bus open.
    pub(crate) fn stopping(&self) -> impl Future<Output = ()> + use<> {
        let mut stop = self.0.context.stop.subscribe();
        async move {
            until_stopped(&mut stop, std::future::pending::<()>()).await;
        }
    }
}
