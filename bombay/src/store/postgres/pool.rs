//! A pool of PostgreSQL connections that retries a query while the server is unavailable, as during a restart.

use std::sync::Arc;
use std::time::Duration;

use bombay_runtime::platform::{self, Stopwatch};
use deadpool::managed::{self, Metrics, Object, Pool, PoolError, RecycleError, RecycleResult};
use tokio_postgres::Row;
use tokio_postgres::error::{DbError, SqlState};
use tokio_postgres::types::ToSql;

use super::connect::{Connection, Connector};
use crate::Error;

const RETRY_DELAY: Duration = Duration::from_millis(50);

/// The settings of the store's own sessions. Every query follows an index. Its plan is made once, and must not depend on
/// how small a table was then. The application's policies let the SQL of projections through by `bombay.access`.
const FOR_STORE: &str = "SET plan_cache_mode = force_generic_plan; SET jit = off; SET enable_seqscan = off; \
    SET enable_bitmapscan = off; SET bombay.access = projection;";
const FOR_SELECTS: &str = "SET bombay.access = principal;";

pub(super) type Arguments<'a> = &'a [&'a (dyn ToSql + Sync)];

#[derive(Clone)]
pub(super) struct ConnectionPool {
    pool: Pool<Manager>,
    pub(super) retry_for: Duration,
}

/// Why one attempt at a query failed.
pub(super) enum AttemptError {
    /// The server answered with an error that a retry would not change.
    Rejected(Box<DbError>),
    /// The server could not be reached, or cannot serve the query just now. A retry may succeed.
    Unavailable(String),
}

impl AttemptError {
    pub(super) fn timed_out() -> Self {
        Self::Unavailable("it did not answer in time".into())
    }
}

/// Why a query failed for good, after any retries.
pub(super) struct QueryError {
    pub(super) cause: AttemptError,
    /// Whether some attempt was sent and never answered, so that the query may have taken effect.
    pub(super) may_have_run: bool,
}

impl From<QueryError> for Error {
    fn from(error: QueryError) -> Self {
        match error.cause {
            AttemptError::Rejected(error) => {
                Self::Store(format!("PostgreSQL says: {}{}", error.message(), likely_cause(error.code())))
            }
            AttemptError::Unavailable(cause) => Self::Store(format!("PostgreSQL cannot be reached: {cause}")),
        }
    }
}

/// What an operator can do about an error, as the end of its message.
fn likely_cause(code: &SqlState) -> &'static str {
    match *code {
        SqlState::UNDEFINED_TABLE | SqlState::UNDEFINED_COLUMN | SqlState::UNDEFINED_FUNCTION => {
            "; if the schema is being restored, let that finish, and then run `migrate`"
        }
        SqlState::INSUFFICIENT_PRIVILEGE => {
            "; an owner needs CREATE on its database, and the application's role gets its rights from \
             `migrate --app-role`, in a key store with `--owner-keys`"
        }
        SqlState::DUPLICATE_TABLE => "; if a restore was cut short, drop the schema and restore it again",
        SqlState::LOCK_NOT_AVAILABLE => "; another transaction, such as a backup, holds a lock, so try again later",
        _ => "",
    }
}

impl From<tokio_postgres::Error> for AttemptError {
    fn from(error: tokio_postgres::Error) -> Self {
        // These SQLSTATE codes mean a lost connection (08), a time limit or a shutdown (57), too many clients (53300),
        // and a standby that has not been promoted yet (25006).
        let is_transient = |code: &str| ["08", "57", "53300", "25006"].iter().any(|class| code.starts_with(class));
        match error.as_db_error() {
            Some(error) if !is_transient(error.code().code()) => Self::Rejected(Box::new(error.clone())),
            _ => Self::Unavailable(Error::of_handler(&error).to_string()),
        }
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        QueryError { cause: error.into(), may_have_run: true }.into()
    }
}

/// Makes the pool's connections, and decides whether an idle one is used again.
pub(super) struct Manager {
    connector: Arc<Connector>,
    /// The session's settings. They are statements, because PgBouncer refuses them as startup options.
    setup: String,
    connect_within: Duration,
}

impl Manager {
    fn new(connector: Arc<Connector>, retry_for: Duration, settings: &str) -> Self {
        // The isolation level is read committed, because a commit's checks need each statement to see all earlier
        // commits. The server's time limit is just below that of an attempt here. Otherwise each attempt that timed out
        // waiting for a lock would leave a server process behind. Warnings are needed for `has_skipped_standby`.
        let limit = retry_for / 20 * 9;
        let setup = format!(
            "SET default_transaction_isolation = 'read committed'; SET statement_timeout = {}; \
             SET client_min_messages = warning; {settings}",
            limit.as_millis().clamp(1, i32::MAX as u128)
        );
        Self { connector, setup, connect_within: limit }
    }
}

impl managed::Manager for Manager {
    type Type = Connection;
    type Error = AttemptError;

    async fn create(&self) -> Result<Connection, AttemptError> {
        self.connector.connect(&self.setup, self.connect_within).await
    }

    async fn recycle(&self, connection: &mut Connection, _: &Metrics) -> RecycleResult<AttemptError> {
        let is_usable = !connection.client.is_closed()
            && !connection.has_skipped_standby()
            && self.connector.is_current(connection);
        if is_usable { Ok(()) } else { Err(RecycleError::message("the connection is closed or out of date")) }
    }
}

impl ConnectionPool {
    pub(super) fn new(connector: &Arc<Connector>, connections: usize, retry_for: Duration) -> Result<Self, Error> {
        Self::of(Manager::new(connector.clone(), retry_for, FOR_STORE), connections, retry_for)
    }

    /// A pool for the application's own queries.
    pub(super) fn for_selects(
        connector: &Arc<Connector>,
        connections: usize,
        retry_for: Duration,
    ) -> Result<Self, Error> {
        Self::of(Manager::new(connector.clone(), retry_for, FOR_SELECTS), connections, retry_for)
    }

    fn of(manager: Manager, connections: usize, retry_for: Duration) -> Result<Self, Error> {
        let pool = Pool::builder(manager).max_size(connections).build();
        Ok(Self { pool: pool.map_err(|cause| Error::Store(cause.to_string()))?, retry_for })
    }

    pub(super) fn close(&self) {
        self.pool.close();
    }

    /// Takes a connection out of the pool for good, for work that keeps state in its session. This is not retried.
    pub(super) async fn detached_connection(&self) -> Result<deadpool_postgres::ClientWrapper, Error> {
        Ok(Object::take(self.lease().await?).client)
    }

    /// A connection that goes back to the pool when it is dropped. This is not retried.
    pub(super) async fn lease(&self) -> Result<Object<Manager>, Error> {
        Ok(self.connection(self.retry_for).await.map_err(|cause| QueryError { cause, may_have_run: false })?)
    }

    /// Runs `sql`, and retries for up to `retry_for` while the server is unavailable. Running it twice must do no harm.
    pub(super) async fn query(&self, sql: &str, arguments: Arguments<'_>) -> Result<Vec<Row>, QueryError> {
        let (waited, mut may_have_run) = (Stopwatch::start(), false);
        loop {
            match self.attempt(sql, arguments, &mut may_have_run).await {
                Err(AttemptError::Unavailable(_)) if waited.elapsed() < self.retry_for && !self.pool.is_closed() => {
                    platform::sleep(RETRY_DELAY).await
                }
                result => return result.map_err(|cause| QueryError { cause, may_have_run }),
            }
        }
    }

    async fn attempt(
        &self,
        sql: &str,
        arguments: Arguments<'_>,
        may_have_run: &mut bool,
    ) -> Result<Vec<Row>, AttemptError> {
        let limit = self.retry_for / 2;
        let connection = self.connection(limit).await?;
        let mut was_sent = false;
        let querying = async {
            let statement = connection.client.prepare_cached(sql).await?;
            was_sent = true;
            let rows = connection.client.query(&statement, arguments).await?;
            if connection.has_skipped_standby() {
                return Err(AttemptError::Unavailable("its synchronous standby has not confirmed the commit".into()));
            }
            Ok(rows)
        };
        let result = platform::timeout(limit, querying).await.unwrap_or_else(|| {
            // The server may be gone, with its name moved to another. Each idle connection would then cost this wait.
            drop(self.pool.retain(|_, _| false));
            Err(AttemptError::timed_out())
        });
        if let Err(AttemptError::Unavailable(_)) = result {
            *may_have_run |= was_sent;
            // The connection may be broken or still busy, so it is closed and not returned to the pool.
            drop(Object::take(connection));
        }
        result
    }

    async fn connection(&self, limit: Duration) -> Result<Object<Manager>, AttemptError> {
        match platform::timeout(limit, self.pool.get()).await {
            Some(Ok(connection)) => Ok(connection),
            Some(Err(PoolError::Backend(error))) => Err(error),
            Some(Err(_)) => Err(AttemptError::Unavailable("the store has been closed".into())),
            None => Err(AttemptError::Unavailable("no connection came in time".into())),
        }
    }
}
