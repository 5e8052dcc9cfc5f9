//! Opens connections to PostgreSQL from a URL as psql takes it, and chooses among the URL's hosts.
//!
//! All pools of a store share one [`Connector`], and so use one host: the last that gave a connection. It is tried
//! first, so a dead host is waited for only once. When another takes over, connections to the former are not reused.

mod checks;
mod connection;
mod dial;
mod host;
mod parameters;
mod password_file;
mod race;
mod syntax;
#[cfg(test)]
mod tests;
mod tls;
mod verifier;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bombay_runtime::platform::{self, Mutex, Stopwatch};
use tokio_postgres::Config;
use tokio_postgres::config::LoadBalanceHosts;

pub(super) use self::connection::Connection;
use self::host::{Host, MAX_HOSTS, Wanted};
use self::parameters::Parameters;
use self::race::race;
use self::tls::Tls;
use super::Postgres;
use super::pool::AttemptError;
use crate::Error;
use crate::store::Access;

/// How long `prefer-standby` looks for a standby before it takes any server.
const STANDBY_SEARCH: Duration = Duration::from_secs(1);

pub(super) struct Connector {
    /// The settings that all hosts share.
    driver: Config,
    hosts: Vec<Host>,
    wanted: Wanted,
    /// `None` if connections are not encrypted.
    tls: Option<Tls>,
    password_file: Option<PathBuf>,
    current: Mutex<Option<Place>>,
}

/// Where a connection was made.
#[derive(Clone, Copy)]
struct Place {
    host: usize,
    address: Option<IpAddr>,
}

/// What one call of `connect` asks of each host.
#[derive(Clone, Copy)]
struct Request<'a> {
    wanted: Wanted,
    setup: &'a str,
    current: Option<Place>,
}

impl Connector {
    /// Reads the URL, connects, and checks the server.
    pub(super) async fn open(settings: &Postgres, access: Access) -> Result<Arc<Self>, Error> {
        let invalid = |cause| Error::Invalid(format!("the PostgreSQL URL: {cause}"));
        let environment = |variable: &str| Some(std::env::var_os(variable)?.to_string_lossy().into());
        let parameters = Parameters::new(&settings.url, environment).map_err(invalid)?;
        parameters.ignored.iter().for_each(|ignored| tracing::warn!("{ignored}"));
        let mut connector = Self::new(&parameters, settings.ca_file.as_deref(), access).map_err(invalid)?;
        if settings.reads_primary && connector.wanted == Wanted::Any {
            connector.wanted = Wanted::Primary;
        }
        let connector = Arc::new(connector);
        if let Some(tls) = &connector.tls {
            tls.load().map_err(Error::Invalid)?;
        }
        match checks::check(&connector, access, settings.retry_for).await {
            // An ignored variable may be the cause, and not every program keeps a log.
            Err(Error::Store(cause)) => Err(Error::Store([vec![cause], parameters.ignored].concat().join("; "))),
            checked => checked.map(|()| connector),
        }
    }

    fn new(parameters: &Parameters, authority: Option<&Path>, access: Access) -> Result<Self, String> {
        let (driver, mut hosts) = (parameters.driver()?, Host::list(parameters)?);
        if driver.get_load_balance_hosts() == LoadBalanceHosts::Random {
            hosts.sort_by_cached_key(|_| platform::random_u64());
        }
        let password_file = parameters.get("passfile").map(PathBuf::from);
        Ok(Self {
            wanted: Wanted::new(parameters, access, hosts.len())?,
            tls: Tls::new(parameters, &driver, &hosts, authority)?,
            password_file: password_file.or_else(|| Some(std::env::home_dir()?.join(".pgpass"))),
            driver,
            hosts,
            current: Mutex::default(),
        })
    }

    /// Whether `connection` leads to the host that is in use.
    pub(super) fn is_current(&self, connection: &Connection) -> bool {
        self.current.lock().is_some_and(|current| current.host == connection.host)
    }

    /// Connects within `limit`, and runs the statements in `setup`, each of which ends with a semicolon.
    pub(super) async fn connect(self: &Arc<Self>, setup: &str, limit: Duration) -> Result<Connection, AttemptError> {
        let request = Request { wanted: self.wanted, setup, current: *self.current.lock() };
        if request.wanted == Wanted::PreferStandby
            && request.current.is_none()
            && let Ok(connection) =
                self.to_any_host(Request { wanted: Wanted::Standby, ..request }, limit.min(STANDBY_SEARCH)).await
        {
            return Ok(connection);
        }
        self.to_any_host(request, limit).await
    }

    async fn to_any_host(self: &Arc<Self>, request: Request<'_>, limit: Duration) -> Result<Connection, AttemptError> {
        let (clock, count) = (&Stopwatch::start(), self.hosts.len());
        let attempt = |host: usize| async move {
            let limit = limit.saturating_sub(clock.elapsed()).min(*self.driver.get_connect_timeout().unwrap_or(&limit));
            let connected = platform::timeout(limit, self.to_host(host, request)).await;
            connected.unwrap_or_else(|| Err(AttemptError::timed_out())).map_err(|cause| (host, cause))
        };
        let first = request.current.map_or(0, |current| current.host);
        let attempts = (first..count).chain(0..first).map(attempt).collect();
        let (connection, place) = race(attempts).await.map_err(|failures| self.failure(failures))?;
        let before = self.current.lock().replace(place);
        if count > 1 && before.is_none_or(|before| before.host != place.host) {
            tracing::info!(host = %self.hosts[place.host], "using this host of PostgreSQL");
        }
        Ok(connection)
    }

    /// One error for all hosts. It is final only if every host has refused for good.
    fn failure(&self, mut failures: Vec<(usize, AttemptError)>) -> AttemptError {
        if failures.len() == 1 || failures.iter().all(|(_, cause)| matches!(cause, AttemptError::Rejected(_))) {
            return failures.remove(0).1;
        }
        let described = failures.iter().map(|(host, cause)| match cause {
            AttemptError::Rejected(error) => format!("{}: {}", self.hosts[*host], error.message()),
            AttemptError::Unavailable(cause) => format!("{}: {cause}", self.hosts[*host]),
        });
        AttemptError::Unavailable(described.collect::<Vec<_>>().join("; "))
    }

    /// The addresses of one name are raced too, since the driver would wait for each in turn.
    async fn to_host(self: &Arc<Self>, host: usize, request: Request<'_>) -> Result<(Connection, Place), AttemptError> {
        let mut addresses: Vec<Option<IpAddr>> = match &self.hosts[host] {
            known if known.is_socket() || known.address.is_some() => vec![known.address],
            Host { name, port, .. } => {
                let found = tokio::net::lookup_host((name.as_str(), *port)).await.map_err(unavailable)?;
                found.take(MAX_HOSTS).map(|found| Some(found.ip())).collect()
            }
        };
        addresses.sort_by_key(|address| request.current.is_none_or(|current| current.address != *address));
        let attempts = addresses.into_iter().map(|address| self.to_place(Place { host, address }, request));
        race(attempts.collect()).await.map_err(|failures| {
            // A server's own answer says more than an address at which nothing listens.
            let rank =
                |cause: &AttemptError| matches!(cause, AttemptError::Unavailable(why) if why.contains("os error"));
            failures.into_iter().min_by_key(rank).unwrap_or_else(|| unavailable("its name has no address"))
        })
    }

    async fn to_place(
        self: &Arc<Self>,
        place: Place,
        request: Request<'_>,
    ) -> Result<(Connection, Place), AttemptError> {
        let connection = self.dial(place).await?;
        let sql = format!("{} SELECT pg_is_in_recovery(), current_setting('transaction_read_only')", request.setup);
        let row = connection.row(&sql).await?;
        match request.wanted.objection(row.try_get(0)? == Some("t"), row.try_get(1)? == Some("on")) {
            Some(objection) => Err(unavailable(objection)),
            None => Ok((connection, place)),
        }
    }
}

fn unavailable(cause: impl ToString) -> AttemptError {
    AttemptError::Unavailable(cause.to_string())
}
