//! Opens one connection to one address, with its password and with or without TLS.

use std::sync::Arc;

use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{AttemptError, Connection, Connector, Place, password_file, unavailable};

/// Parts of the messages of the server, the driver and rustls, and what the user can do about each.
const CURES: [(&str, &str); 10] = [
    ("UnknownIssuer", "name the server's authority in `sslrootcert`"),
    ("CaUsedAsEndEntity", "name the server's own certificate in `sslrootcert`"),
    ("not valid for name", "use a name that it lists, or `sslmode=verify-ca` with `sslrootcert`"),
    ("UnsupportedCertVersion", "issue the server a certificate of X.509 version 3, with a subjectAltName"),
    ("server does not support TLS", "turn it on there, or write `sslmode=disable`"),
    ("no encryption", "if the server demands TLS, write `sslmode=require`"),
    ("SSL required", "write `sslmode=require`"),
    ("password missing", "give it in the URL, in PGPASSWORD, or in a password file's line for this host and user"),
    ("unsupported authentication method", "have the server ask for a password or a certificate"),
    ("unsupported startup parameter", "leave `options` out, and use `ALTER ROLE … SET`"),
];

impl Connector {
    pub(super) async fn dial(self: &Arc<Self>, place: Place) -> Result<Connection, AttemptError> {
        let this = self.clone();
        let prepared = tokio::task::spawn_blocking(move || this.prepare(place)).await;
        let (mut config, tls) = prepared.map_err(unavailable)?.map_err(unavailable)?;
        let opened = match tls {
            Some(tls) => Connection::open(config.ssl_mode(SslMode::Require), tls, place.host).await,
            None => Connection::open(config.ssl_mode(SslMode::Disable), NoTls, place.host).await,
        };
        let used_file = self.password_file.as_ref().filter(|_| self.driver.get_password().is_none());
        opened.map_err(|error| match (error.as_db_error(), used_file) {
            (Some(refusal), Some(file)) if *refusal.code() == SqlState::INVALID_PASSWORD => unavailable(format!(
                "{}; the password is from {}, where a space at the end of a line counts",
                refusal.message(),
                file.display()
            )),
            _ => with_cure(error),
        })
    }

    /// The driver's settings for one place. Files are read each time, so that a new password is picked up.
    fn prepare(&self, place: Place) -> Result<(Config, Option<MakeRustlsConnect>), String> {
        let (host, mut config) = (&self.hosts[place.host], self.driver.clone());
        config.host(&host.name).port(host.port);
        if let Some(address) = place.address {
            config.hostaddr(address);
        }
        if config.get_password().is_none()
            && let Some(file) = self.password_file.as_ref().and_then(|path| std::fs::read(path).ok())
        {
            let user = config.get_user().map(String::from).or_else(|| std::env::var("USER").ok()).unwrap_or_default();
            let wanted =
                [host.name_in_password_file(), &host.port.to_string(), config.get_dbname().unwrap_or(&user), &user];
            if let Some(password) = password_file::find(&file, wanted) {
                config.password(password);
            }
        }
        Ok((config, self.tls.as_ref().filter(|_| !host.is_socket()).map(|tls| tls.load()).transpose()?))
    }
}

fn with_cure(error: tokio_postgres::Error) -> AttemptError {
    let cause = crate::Error::of_handler(&error).to_string();
    match CURES.iter().find(|(symptom, _)| cause.contains(symptom)) {
        Some((_, cure)) => unavailable(format!("{cause}; {cure}")),
        None => error.into(),
    }
}
