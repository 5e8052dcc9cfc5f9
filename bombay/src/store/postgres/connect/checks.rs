//! What is checked once, when a store is opened: that connections keep their sessions, and that commits are durable.

use std::sync::Arc;
use std::time::Duration;

use bombay_runtime::platform;

use super::{Connection, Connector};
use crate::Error;
use crate::store::Access;
use crate::store::postgres::pool::{AttemptError, QueryError};

/// How many times the two connections are compared. Once is enough for an idle pooler; a busy one may pass by chance.
const ROUNDS: usize = 2;

const POOLER: &str = "the PostgreSQL URL leads to a pooler in transaction mode or statement mode, which does not keep \
    a connection's settings and prepared statements; use session mode (PgBouncer's `pool_mode = session`), or connect \
    directly";

pub(super) async fn check(connector: &Arc<Connector>, access: Access, limit: Duration) -> Result<(), Error> {
    let failed = |cause| Error::from(QueryError { cause, may_have_run: false });
    // These connections set nothing, since such a pooler would pass their settings on to other applications.
    let first = connector.connect("", limit).await.map_err(failed)?;
    // A role that may have only one connection can still read the store.
    let second = connector.connect("", limit).await.ok();
    let checking = async {
        if access == Access::ReadWrite {
            warn_unless_durable(&first).await?;
        }
        match &second {
            Some(second) => keep_their_sessions([&first, second]).await,
            None => Ok(true),
        }
    };
    let checked = platform::timeout(limit, checking).await.unwrap_or_else(|| Err(AttemptError::timed_out()));
    if checked.map_err(failed)? { Ok(()) } else { Err(Error::Invalid(POOLER.into())) }
}

/// Whether each connection has one server process to itself. A pooler that hands out the process used last gives both
/// the same one, and a pooler that takes its processes in turn gives one connection two.
async fn keep_their_sessions(connections: [&Connection; 2]) -> Result<bool, AttemptError> {
    let mut processes = [None, None];
    for turn in [0, 0, 1, 1].repeat(ROUNDS) {
        let row = connections[turn].row("SELECT concat(pg_backend_pid(), ' ', pg_postmaster_start_time())").await?;
        let process = row.try_get(0)?.unwrap_or_default();
        if processes[turn].get_or_insert_with(|| process.to_owned()) != process || processes[0] == processes[1] {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn warn_unless_durable(connection: &Connection) -> Result<(), AttemptError> {
    let sql = "SELECT current_setting('fsync'), current_setting('synchronous_commit'), \
        current_setting('synchronous_standby_names') <> ''";
    let row = connection.row(sql).await?;
    if row.try_get(0)? == Some("off") {
        tracing::warn!("PostgreSQL has `fsync = off`, so a power cut can corrupt the store; turn it on");
    }
    match (row.try_get(1)?, row.try_get(2)?) {
        (Some("off"), _) => {
            tracing::warn!(
                "PostgreSQL has `synchronous_commit = off`, so a crash can lose acknowledged commands; turn it on"
            );
        }
        (Some("local"), Some("t")) => {
            tracing::warn!(
                "PostgreSQL has `synchronous_commit = local`, so a failover can lose acknowledged commands; set it to `on`"
            );
        }
        _ => {}
    }
    Ok(())
}
