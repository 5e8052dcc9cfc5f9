//! Where the PostgreSQL store is, and how to reach it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::connect::{self, Connector};
use crate::Error;
use crate::store::Access;

/// A store in a PostgreSQL database. It converts into a [`Store`](crate::Store) and into [`Options`](crate::Options).
///
/// ```
/// let store = bombay::Postgres::new("postgres://office@localhost/fines").schema("fines");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Postgres {
    url: String,
    pub(super) schema: String,
    pub(super) readers: usize,
    pub(super) retry_for: Duration,
    /// Whether opening the store for writing applies pending migrations. If not, a pending one is an error.
    pub(crate) migrates: bool,
    ca_file: Option<PathBuf>,
    /// It is set once the store is being opened, so that its pools all use the same host.
    connector: Option<Arc<Connector>>,
}

impl Postgres {
    /// A store in the database that `url` names, as a `postgres://` URL or as a `key=value` connection string.
    /// As in psql, variables such as `PGPASSWORD` give what it leaves out, and it may list several hosts.
    ///
    /// A server on another machine is reached over TLS unless the URL says `sslmode=disable`, and a local one only if
    /// the URL or the server demands it. With TLS, the server's certificate is always verified.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            schema: "bombay".into(),
            readers: 8,
            retry_for: Duration::from_secs(15),
            migrates: true,
            ca_file: None,
            connector: None,
        }
    }

    /// The schema that holds the store, which is created if it is missing; `bombay` by default.
    /// Its name is 1 to 63 lower-case letters, digits or `_`.
    pub fn schema(self, schema: impl Into<String>) -> Self {
        Self { schema: schema.into(), ..self }
    }

    /// How many connections serve reads; 8 by default. Two more serve commits and leases.
    pub fn readers(self, connections: usize) -> Self {
        Self { readers: connections.clamp(1, 1_024), ..self }
    }

    /// For how long a read or a commit is retried while the server is unavailable; 15 seconds by default.
    pub fn patience(self, patience: Duration) -> Self {
        Self { retry_for: patience, ..self }
    }

    /// Verifies the server's certificate against the certificate authorities in this PEM file, in place of the
    /// system's or those of the URL's `sslrootcert`.
    pub fn authority(self, certificates: impl Into<PathBuf>) -> Self {
        Self { ca_file: Some(certificates.into()), ..self }
    }

    /// The schema's name, quoted for SQL. Only plain names are accepted, so that a name cannot inject SQL.
    pub(super) fn quoted_schema(&self) -> Result<String, Error> {
        let plain = self.schema.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_');
        if plain && (1..=63).contains(&self.schema.len()) {
            return Ok(format!("\"{}\"", self.schema));
        }
        Err(Error::Invalid(format!(
            "the schema name {:?} must be 1 to 63 lower-case letters, digits or `_`",
            self.schema
        )))
    }

    /// Connects, checks the server, and returns the settings from which all the pools of one opened store are made.
    pub(super) async fn connect(&self, access: Access) -> Result<Self, Error> {
        self.quoted_schema()?;
        let connector = Arc::new(Connector::new(&self.url, self.ca_file.as_deref(), access)?);
        connect::check(&connector, access, self.retry_for).await?;
        Ok(Self { connector: Some(connector), ..self.clone() })
    }

    pub(super) fn connector(&self) -> Result<Arc<Connector>, Error> {
        let unshared = || Connector::new(&self.url, self.ca_file.as_deref(), Access::ReadWrite).map(Arc::new);
        self.connector.clone().map_or_else(unshared, Ok)
    }
}

// The URL is left out, since it may hold a password.
impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Postgres").field("schema", &self.schema).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_settings_can_cross_a_catch_unwind() {
        let store = Postgres::new("postgres://");
        assert!(
            std::panic::catch_unwind(|| drop(store.clone())).is_ok()
                && std::panic::catch_unwind(move || drop(store)).is_ok()
        );
    }

    #[test]
    fn a_password_shows_in_no_message_and_a_schema_name_cannot_hold_sql() {
        let store = Postgres::new("postgres://u:secret@localhost:port/d").schema("a\"; DROP");
        assert!(!format!("{store:?} {:?}", store.connector().err().unwrap()).contains("secret"));
        assert!(matches!(store.quoted_schema(), Err(Error::Invalid(_))));
    }
}
