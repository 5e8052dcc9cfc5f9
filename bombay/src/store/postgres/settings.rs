//! Where the PostgreSQL store is, and how to reach it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::Error;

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
}

impl Postgres {
    /// A store in the database that `url` names, as a `postgres://` URL or as a `key=value` connection string.
    ///
    /// A server on another machine is reached over TLS unless the URL says `sslmode=disable`, and a
    /// local one only if it says `sslmode=require`. With TLS, the server's certificate is always verified.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            schema: "bombay".into(),
            readers: 8,
            retry_for: Duration::from_secs(15),
            migrates: true,
            ca_file: None,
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
    /// system's.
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

    pub(super) fn connector(&self) -> Result<(Config, MakeRustlsConnect), Error> {
        if self.url.contains("sslrootcert=") {
            return Err(Error::Invalid(
                "`sslrootcert` in the PostgreSQL URL; use `Postgres::authority`, or set SSL_CERT_FILE".into(),
            ));
        }
        // The driver does not accept `verify-full` or `verify-ca`. Here `require` verifies the certificate, so it
        // stands in for both.
        let url =
            self.url.replace("sslmode=verify-full", "sslmode=require").replace("sslmode=verify-ca", "sslmode=require");
        let mut config: Config = url
            .parse()
            .map_err(|cause| Error::Invalid(format!("the PostgreSQL URL: {}", Error::of_handler(&cause))))?;
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_local = config.get_hosts().iter().all(is_local)
                && config.get_hostaddrs().iter().all(|address| address.is_loopback());
            config.ssl_mode(if is_local { SslMode::Disable } else { SslMode::Require });
        }
        if config.get_application_name().is_none() {
            config.application_name("bombay");
        }
        let tls = self
            .tls(config.get_ssl_mode())
            .map_err(|cause| Error::Invalid(format!("the certificates for PostgreSQL: {cause}")))?;
        Ok((config, tls))
    }

    fn tls(&self, mode: SslMode) -> Result<MakeRustlsConnect, crate::BoxError> {
        let mut roots = rustls::RootCertStore::empty();
        match &self.ca_file {
            _ if mode == SslMode::Disable => {}
            Some(file) => {
                for certificate in
                    CertificateDer::pem_file_iter(file).map_err(|cause| format!("{}: {cause}", file.display()))?
                {
                    roots.add(certificate?)?;
                }
            }
            None => drop(roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs)),
        }
        #[allow(deprecated, reason = "the other provider, which is post-quantum, takes minutes of C to build")]
        let builder = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        Ok(MakeRustlsConnect::new(
            builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth(),
        ))
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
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
    fn tls_is_required_of_any_server_that_is_not_local() {
        let mode = |url| Postgres::new(url).connector().unwrap().0.get_ssl_mode();
        assert_eq!(
            [
                mode("postgres://u@127.0.0.1/d"),
                mode("host=/run/postgresql"),
                mode("postgres://db.invalid?sslmode=disable")
            ],
            [SslMode::Disable; 3]
        );
        assert_eq!(
            [mode("postgres://db.invalid/d"), mode("postgres://localhost?sslmode=verify-full")],
            [SslMode::Require; 2]
        );
    }

    #[test]
    fn a_password_shows_in_no_message_and_a_schema_name_cannot_hold_sql() {
        let store = Postgres::new("postgres://u:secret@localhost:port/d").schema("a\"; DROP");
        assert!(!format!("{store:?} {:?}", store.connector().err().unwrap()).contains("secret"));
        assert!(matches!(store.quoted_schema(), Err(Error::Invalid(_))));
    }
}
