//! Waiting for, and asking things of, consumers wherever they run.

use std::pin::pin;
use std::time::Duration;

use bombay_runtime::platform::{self, Stopwatch};
use futures_util::future::{Either, select};

use super::member::Member;
use super::route::is_about_the_node;
use super::wire::Request;
use crate::Error;
use crate::bus::answer::Failure;
use crate::engine::station::{Errand, Findings};
use crate::store::partition::{Partition, Partitions};

/// A node answers "not yet" after this long, so that a long wait can be told from a lost one.
const TURN: Duration = Duration::from_secs(2);
/// Retrying a dead letter may run a side effect.
const ASKING: Duration = Duration::from_secs(60);

/// `None` for "not yet".
pub(super) type Report = Option<Findings>;

impl Member {
    pub(super) async fn run_everywhere(&self, errand: &Errand, mut left: Partitions) -> Result<Findings, Error> {
        let (mut all, mut waited, mut attempt) = (Findings::default(), Stopwatch::start(), 0);
        while let Some(first) = left.iter().next() {
            match self.run_with(first, errand, left).await {
                Ok((report, partitions)) => {
                    if let Some(Findings { consumers, changes }) = report {
                        left = left.without(partitions);
                        all.consumers.extend(consumers);
                        all.changes = changes;
                    }
                    (waited, attempt) = (Stopwatch::start(), 0);
                }
                Err(_) if *self.station.core.stop.borrow() => return Err(Error::ShutDown),
                Err(cause) if is_about_the_node(&cause) && waited.elapsed() < self.settings.patience => {
                    self.pause(attempt).await;
                    attempt += 1;
                }
                Err(cause) => return Err(cause),
            }
        }
        Ok(all)
    }

    /// Asks the holder of `first` about all of `left` that it holds.
    async fn run_with(
        &self,
        first: Partition,
        errand: &Errand,
        left: Partitions,
    ) -> Result<(Report, Partitions), Error> {
        let placement = &self.station.core.placement;
        let share = placement.share.borrow().clone();
        let node = share.lease(first).holder.ok_or_else(|| Error::Unavailable("a partition has no holder".into()))?;
        let partitions = left.iter().filter(|partition| share.lease(*partition).holder == Some(node)).collect();
        if node == placement.node {
            return Ok((self.run_here(errand, partitions).await?, partitions));
        }
        let limit =
            self.settings.patience.saturating_add(if matches!(errand, Errand::Ask(..)) { ASKING } else { TURN });
        match self.call(node, first, &Request::errand(errand.clone(), partitions), limit).await {
            Ok(answer) => Ok((answer.into_report()?, partitions)),
            Err(Failure::NotSent(cause) | Failure::Unknown(cause)) => Err(cause),
            Err(refused) => Err(Error::Unreadable(format!("the answer `{refused}` to an errand"))),
        }
    }

    pub(super) async fn run_here(&self, errand: &Errand, partitions: Partitions) -> Result<Report, Error> {
        let core = &self.station.core;
        let lost = pin!(core.placement.until(|share| !share.mine.has_all(partitions)));
        let running = pin!(async {
            let known = *core.store.head().borrow();
            if matches!(errand, Errand::Await(_, position) | Errand::Settle(position) if *position > known) {
                core.store.refresh().await?;
            }
            self.station.run(errand, partitions).await
        });
        match platform::timeout(if matches!(errand, Errand::Ask(..)) { ASKING } else { TURN }, select(lost, running))
            .await
        {
            Some(Either::Left(_)) => {
                core.placement.doubt.notify_one();
                Err(Error::Moved)
            }
            Some(Either::Right((report, _))) => report.map(Some),
            None if matches!(errand, Errand::Ask(..)) => Err(Error::TimedOut),
            None => Ok(None),
        }
    }
}
