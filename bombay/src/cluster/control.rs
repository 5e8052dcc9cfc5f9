//! Takes a control request to each node that holds one of its partitions, and gathers their replies.

use std::pin::pin;
use std::time::Duration;

use bombay_runtime::platform::{self, Stopwatch};
use futures_util::future::{Either, select};

use super::member::Member;
use super::route::may_succeed_elsewhere;
use super::wire::Request;
use crate::Error;
use crate::bus::answer::Failure;
use crate::engine::node::control::{ControlReply, ControlRequest};
use crate::store::partition::{Partition, Partitions};

/// A node that is still waiting after this long answers "not yet", and is asked again. The sender can thus tell a long
/// wait from a lost request.
const LONG_POLL: Duration = Duration::from_secs(2);
/// The time limit of an operator's request. It is long, since retrying a dead letter may run a side effect.
const ASK_TIMEOUT: Duration = Duration::from_secs(60);

/// One node's reply, or `None` for "not yet".
pub(super) type Report = Option<ControlReply>;

fn time_limit(request: &ControlRequest) -> Duration {
    if matches!(request, ControlRequest::Ask(..)) { ASK_TIMEOUT } else { LONG_POLL }
}

impl Member {
    pub(super) async fn control_everywhere(
        &self,
        request: &ControlRequest,
        mut left: Partitions,
    ) -> Result<ControlReply, Error> {
        let (mut all, mut waited, mut attempt) = (ControlReply::default(), Stopwatch::start(), 0);
        while let Some(first) = left.iter().next() {
            match self.control_at_holder(first, request, left).await {
                Ok((report, partitions)) => {
                    if let Some(ControlReply { consumers, changes, activity }) = report {
                        left = left.without(partitions);
                        all.consumers.extend(consumers);
                        all.changes = changes;
                        all.activity.extend(activity);
                    }
                    (waited, attempt) = (Stopwatch::start(), 0);
                }
                Err(_) if self.context.is_stopping() => return Err(Error::ShutDown),
                Err(cause) if may_succeed_elsewhere(&cause) && waited.elapsed() < self.settings.patience => {
                    self.pause(attempt).await;
                    attempt += 1;
                }
                Err(cause) => return Err(cause),
            }
        }
        Ok(all)
    }

    /// Sends the request to the node that holds the partition `first`, for all partitions in `left` that this node
    /// holds. Returns the node's report and those partitions.
    async fn control_at_holder(
        &self,
        first: Partition,
        request: &ControlRequest,
        left: Partitions,
    ) -> Result<(Report, Partitions), Error> {
        let placement = &self.context.placement;
        let assignment = placement.assignment().clone();
        let node =
            assignment.lease(first).holder.ok_or_else(|| Error::Unavailable("a partition has no holder".into()))?;
        let partitions = left.iter().filter(|partition| assignment.lease(*partition).holder == Some(node)).collect();
        if node == placement.node {
            return Ok((self.control_here(request, partitions).await?, partitions));
        }
        let limit = self.settings.patience.saturating_add(time_limit(request));
        match self.call(node, first, &Request::control(request.clone(), partitions), limit).await {
            Ok(answer) => Ok((answer.into_report()?, partitions)),
            Err(Failure::NotSent(cause) | Failure::Unknown(cause)) => Err(cause),
            Err(refused) => Err(Error::Unreadable(format!("the answer `{refused}` to an errand"))),
        }
    }

    pub(super) async fn control_here(&self, request: &ControlRequest, partitions: Partitions) -> Result<Report, Error> {
        let context = &self.context;
        let lost = pin!(context.placement.until(|assignment| !assignment.owned.has_all(partitions)));
        let running = pin!(async {
            let known = *context.store.head().borrow();
            // The sender may have seen records that this node has not heard of yet.
            if let ControlRequest::Await(_, position) | ControlRequest::Settle(position) = request.parts().0
                && *position > known
            {
                context.store.refresh().await?;
            }
            self.node.control_here(request, partitions).await
        });
        match platform::timeout(time_limit(request), select(lost, running)).await {
            Some(Either::Left(_)) => {
                context.placement.recheck_leases();
                Err(Error::Moved)
            }
            Some(Either::Right((report, _))) => report.map(Some),
            None if matches!(request, ControlRequest::Ask(..)) => Err(Error::TimedOut),
            None => Ok(None),
        }
    }
}
