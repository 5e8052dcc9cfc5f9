//! Carries a transaction's reservations to the nodes that hold its aggregates.
//!
//! A node waits for one lease period at most to reserve, and a reservation lasts as long again. That is about the time
//! in which the cluster notices that a coordinator has died or frozen.

use bombay_runtime::platform::BoxFuture;

use super::member::Member;
use super::wire::Request;
use crate::Error;
use crate::bus::answer::Failure;
use crate::engine::command::transaction::reservation::{ReservationRequest, Reserve};
use crate::store::leases::NodeId;
use crate::store::partition::Partition;
use crate::store::port::Pending;

impl Reserve for Member {
    fn reserve(&self, node: NodeId, request: ReservationRequest) -> Pending<'_, Vec<usize>> {
        Box::pin(async move {
            match self.call(node, request.partition(), &Request::reserve(request), self.settings.lease * 2).await {
                Ok(answer) => answer.into_reserved(),
                // A reservation stores nothing, so the transaction has not been sent, whatever has become of this.
                Err(Failure::NotSent(cause) | Failure::Unknown(cause)) => Err(cause),
                Err(refused) => Err(Error::Unreadable(format!("the answer `{refused}` to a reservation"))),
            }
        })
    }

    fn release(&self, node: NodeId, partition: Partition, reservation: u64) -> BoxFuture<'_, ()> {
        Box::pin(
            async move { _ = self.call(node, partition, &Request::release(reservation), self.settings.lease).await },
        )
    }
}
