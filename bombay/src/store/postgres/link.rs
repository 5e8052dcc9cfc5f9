//! A pool of connections, and queries that outlast a restart of the server.

use std::time::Duration;

use bombay_runtime::platform::{self, Stopwatch};
use deadpool_postgres::{Manager, Object, Pool, PoolError};
use tokio_postgres::Row;
use tokio_postgres::error::DbError;
use tokio_postgres::types::ToSql;

use super::Postgres;
use crate::Error;

const PAUSE: Duration = Duration::from_millis(50);

pub(super) type Arguments<'a> = &'a [&'a (dyn ToSql + Sync)];

#[derive(Clone)]
pub(super) struct Link {
    pool: Pool,
    patience: Duration,
}

pub(super) enum Trouble {
    /// The server's own error, which trying again would not change.
    Rejected(Box<DbError>),
    Away(String),
}

pub(super) struct Failed {
    pub(super) trouble: Trouble,
    /// Whether some attempt was sent and never answered.
    pub(super) may_have_run: bool,
}

impl From<Failed> for Error {
    fn from(failed: Failed) -> Self {
        match failed.trouble {
            Trouble::Rejected(error) => Self::Store(format!("PostgreSQL says: {}", error.message())),
            Trouble::Away(cause) => Self::Store(format!("PostgreSQL cannot be reached: {cause}")),
        }
    }
}

impl From<tokio_postgres::Error> for Trouble {
    fn from(error: tokio_postgres::Error) -> Self {
        // A lost connection, a time limit, a shutdown, too many clients, or a standby that has not been promoted yet.
        let passes = |code: &str| ["08", "57", "53300", "25006"].iter().any(|class| code.starts_with(class));
        match error.as_db_error() {
            Some(error) if !passes(error.code().code()) => Self::Rejected(Box::new(error.clone())),
            _ => Self::Away(Error::of_handler(&error).to_string()),
        }
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Failed { trouble: error.into(), may_have_run: true }.into()
    }
}

impl Link {
    pub(super) fn new(settings: &Postgres, connections: usize, patience: Duration) -> Result<Self, Error> {
        let (mut config, tls) = settings.connector()?;
        // A commit's checks rely on each statement seeing what was committed before it. The server gives up just before
        // this side does, or each attempt that waits for a lock would leave a process behind.
        let limit = (patience.as_millis() * 9 / 20).clamp(1, i32::MAX as u128);
        let own = format!("-c default_transaction_isolation=read\\ committed -c statement_timeout={limit}");
        config.options(format!("{} {own}", config.get_options().unwrap_or_default()).trim());
        let pool = Pool::builder(Manager::new(config, tls)).max_size(connections).build();
        Ok(Self { pool: pool.map_err(|cause| Error::Store(cause.to_string()))?, patience })
    }

    pub(super) fn close(&self) {
        self.pool.close();
    }

    /// A connection that leaves the pool, for work with a session of its own. It is tried once.
    pub(super) async fn session(&self) -> Result<deadpool_postgres::ClientWrapper, Error> {
        let connection = self.connection(self.patience).await;
        Ok(Object::take(connection.map_err(|trouble| Failed { trouble, may_have_run: false })?))
    }

    /// Tries until the patience is used up, so running `sql` twice must do no harm.
    pub(super) async fn query(&self, sql: &str, arguments: Arguments<'_>) -> Result<Vec<Row>, Failed> {
        let (waited, mut may_have_run) = (Stopwatch::start(), false);
        loop {
            match self.attempt(sql, arguments, &mut may_have_run).await {
                Err(Trouble::Away(_)) if waited.elapsed() < self.patience && !self.pool.is_closed() => {
                    platform::sleep(PAUSE).await
                }
                result => return result.map_err(|trouble| Failed { trouble, may_have_run }),
            }
        }
    }

    async fn attempt(&self, sql: &str, arguments: Arguments<'_>, may_have_run: &mut bool) -> Result<Vec<Row>, Trouble> {
        let limit = self.patience / 2;
        let connection = self.connection(limit).await?;
        let mut was_sent = false;
        let querying = async {
            let statement = connection.prepare_cached(sql).await?;
            was_sent = true;
            Ok(connection.query(&statement, arguments).await?)
        };
        let result = platform::timeout(limit, querying)
            .await
            .unwrap_or_else(|| Err(Trouble::Away("it did not answer in time".into())));
        if let Err(Trouble::Away(_)) = result {
            *may_have_run |= was_sent;
            drop(Object::take(connection));
        }
        result
    }

    async fn connection(&self, limit: Duration) -> Result<Object, Trouble> {
        match platform::timeout(limit, self.pool.get()).await {
            Some(Ok(connection)) => Ok(connection),
            Some(Err(PoolError::Backend(error))) => Err(error.into()),
            Some(Err(error)) => Err(Trouble::Away(error.to_string())),
            None => Err(Trouble::Away("no connection came in time".into())),
        }
    }
}
