//! Where the PostgreSQL store is, and how to reach it.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::roles::Role;
use crate::Error;

/// A store in a PostgreSQL database. It converts into a [`Store`](crate::Store) and into [`Options`](crate::Options).
///
/// ```
/// let store = bombay::Postgres::new("postgres://office@localhost/fines").schema("fines");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Postgres {
    pub(super) url: String,
    pub(super) schema: String,
    pub(super) readers: usize,
    pub(super) retry_for: Duration,
    /// Whether opening the store for writing applies pending migrations. If not, a pending one is an error.
    pub(crate) migrates: bool,
    pub(in crate::store) role: Role,
    /// Whether a read-only store avoids a standby, which may be behind, unless the URL asks for one.
    pub(in crate::store) reads_primary: bool,
    pub(super) ca_file: Option<PathBuf>,
}

impl Postgres {
    /// A store in the database that `url` names, as a `postgres://` URL or as a `key=value` connection string.
    /// As in psql, it may list several hosts, and the password may be in `PGPASSWORD` or in `~/.pgpass`.
    ///
    /// A server on another machine is reached over TLS unless the URL says `sslmode=disable`, and a local one only if
    /// the URL asks for it. With TLS, the server's certificate is always verified.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            schema: "bombay".into(),
            readers: 8,
            retry_for: Duration::from_secs(15),
            migrates: true,
            role: Role::Any,
            reads_primary: false,
            ca_file: None,
        }
    }

    /// The schema that holds the store, which is created if it is missing; `bombay` by default.
    /// Its name is 1 to 63 lower-case letters, digits or `_`.
    pub fn schema(self, schema: impl Into<String>) -> Self {
        Self { schema: schema.into(), ..self }
    }

    /// How many connections serve reads; 8 by default. Two more serve commits and leases, and
    /// [`Bus::select`](crate::Bus::select) opens up to as many again.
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
    use crate::store::Access;
    use crate::store::postgres::connect::Connector;

    #[tokio::test]
    async fn a_password_shows_in_no_message_and_a_schema_name_cannot_hold_sql() {
        let store = Postgres::new("postgres://u:secret@localhost:port/d").schema("a\"; DROP");
        let error = Connector::open(&store, Access::ReadWrite).await.err().unwrap();
        assert!(!format!("{store:?} {error:?}").contains("secret"));
        assert!(matches!(store.quoted_schema(), Err(Error::Invalid(_))));
    }
}
