//! Waiting until a bus, on all its nodes, has nothing left to do.

use tokio::sync::watch;

use crate::engine::node::LocalNode;
use crate::engine::node::control::ControlRequest;
use crate::store::partition::Partitions;
use crate::{Error, Timestamp};

/// Waits until the bus has nothing left to do. One part of the engine can give another work only through the log, so
/// the bus has settled after a round in which every part was found idle and the log did not grow.
pub(crate) async fn settle(node: &LocalNode) -> Result<(), Error> {
    let context = &node.context;
    context.check_writable()?;
    node.tells.idle().await;
    let mut head = context.store.refresh().await?;
    loop {
        context.check_writable()?;
        node.control(ControlRequest::Settle(head), Partitions::ALL).await?;
        if std::mem::replace(&mut head, context.store.refresh().await?) == head {
            return Ok(());
        }
    }
}

/// Moves the bus's virtual `clock` forward to `end`. It stops at each time at which something is due, and waits for the
/// bus to settle there.
pub(crate) async fn run_until(node: &LocalNode, clock: &watch::Sender<Timestamp>, end: Timestamp) -> Result<(), Error> {
    loop {
        settle(node).await?;
        let now = *clock.borrow();
        if now >= end {
            return Ok(());
        }
        clock.send_replace(node.next_due().clamp(now, end));
    }
}
