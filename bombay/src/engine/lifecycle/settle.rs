//! Waiting until a bus, on all its nodes, has nothing left to do.

use tokio::sync::watch;

use crate::domain::tenant::Tenant;
use crate::engine::node::LocalNode;
use crate::engine::node::control::ControlRequest;
use crate::engine::tenant::databases::Databases;
use crate::store::partition::Partitions;
use crate::{Error, Timestamp};

/// Waits until the engine of one database has nothing left to do: for one named tenant, or with the default one for
/// all. One part of the engine can give another work only through the log, so it has settled after a round in which
/// every part was found idle and the log did not grow.
pub(crate) async fn settle(node: &LocalNode, tenant: &Tenant) -> Result<(), Error> {
    let context = &node.context;
    context.check_writable()?;
    node.tells.idle().await;
    let mut head = context.store.refresh().await?;
    loop {
        context.check_writable()?;
        node.control(ControlRequest::Settle(head).for_tenant(tenant), Partitions::ALL).await?;
        if std::mem::replace(&mut head, context.store.refresh().await?) == head {
            return Ok(());
        }
    }
}

/// Waits until no database has anything left to do. None can give another work.
pub(crate) async fn settle_all(databases: &Databases) -> Result<(), Error> {
    for database in 0..databases.count() {
        settle(databases.node(database)?, &Tenant::DEFAULT).await?;
    }
    Ok(())
}

/// The earliest time at which something may be due in any database.
pub(crate) fn next_due(databases: &Databases) -> Timestamp {
    databases.nodes().flatten().map(|node| node.next_due()).fold(Timestamp::MAX, Timestamp::min)
}

/// Moves the bus's virtual `clock` forward to `end`. It stops at each time at which something is due, and waits for the
/// bus to settle there.
pub(crate) async fn run_until(
    databases: &Databases,
    clock: &watch::Sender<Timestamp>,
    end: Timestamp,
) -> Result<(), Error> {
    loop {
        settle_all(databases).await?;
        let now = *clock.borrow();
        if now >= end {
            return Ok(());
        }
        clock.send_replace(next_due(databases).clamp(now, end));
    }
}
