//! Opens one connection to one address, with its password and with or without TLS.

use std::sync::Arc;

use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Config, NoTls};

use super::tls::Encryption;
use super::{AttemptError, Connection, Connector, Place, password_file, unavailable};

/// Parts of the driver's and rustls's messages, and what the user can do about each.
const CURES: [(&str, &str); 7] = [
    ("UnknownIssuer", "name the server's authority in `sslrootcert`"),
    ("CaUsedAsEndEntity", "name the server's own certificate in `sslrootcert`"),
    ("not valid for name", "use a name that it lists, or `sslmode=verify-ca` with `sslrootcert`"),
    ("UnsupportedCertVersion", "issue the server a certificate of X.509 version 3, with a subjectAltName"),
    ("server does not support TLS", "turn it on there, or write `sslmode=disable`"),
    ("password missing", "give it in the URL, in PGPASSWORD or in a password file"),
    ("unsupported authentication method", "have the server ask for a password or a certificate"),
];

impl Connector {
    pub(super) async fn dial(self: &Arc<Self>, place: Place) -> Result<Connection, AttemptError> {
        let mut config = self.blocking(move |this| this.config(place)).await?;
        let encryption = if self.hosts[place.host].is_socket() { Encryption::Never } else { self.tls.encryption };
        let mut refusal = None;
        if encryption != Encryption::Always {
            match Connection::open(config.ssl_mode(SslMode::Disable), NoTls, place.host).await {
                Err(error)
                    if encryption == Encryption::IfDemanded
                        && error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION) =>
                {
                    refusal = Some(error);
                }
                opened => return opened.map_err(with_cure),
            }
        }
        let opened = match self.blocking(|this| this.tls.load()).await? {
            Ok(tls) => Connection::open(config.ssl_mode(SslMode::Require), tls, place.host).await.map_err(with_cure),
            Err(cause) => Err(unavailable(cause)),
        };
        match (opened, refusal.as_ref().and_then(tokio_postgres::Error::as_db_error)) {
            (Err(AttemptError::Unavailable(cause)), Some(refusal)) => {
                Err(unavailable(format!("{}; and with TLS: {cause}", refusal.message())))
            }
            (opened, _) => opened,
        }
    }

    /// The driver's settings for one place. The password file is read each time, so that a new password is picked up.
    fn config(&self, place: Place) -> Config {
        let (host, mut config) = (&self.hosts[place.host], self.driver.clone());
        config.host(&host.name).port(host.port);
        if let Some(address) = place.address {
            config.hostaddr(address);
        }
        if config.get_password().is_none()
            && let Some(file) = self.password_file.as_ref().and_then(|path| std::fs::read_to_string(path).ok())
        {
            let user = config.get_user().map(String::from).or_else(|| std::env::var("USER").ok()).unwrap_or_default();
            let wanted =
                [host.name_in_password_file(), &host.port.to_string(), config.get_dbname().unwrap_or(&user), &user];
            if let Some(password) = password_file::find(&file, wanted) {
                config.password(password);
            }
        }
        config
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, AttemptError> {
        let this = self.clone();
        tokio::task::spawn_blocking(move || work(&this)).await.map_err(unavailable)
    }
}

fn with_cure(error: tokio_postgres::Error) -> AttemptError {
    match error.into() {
        AttemptError::Unavailable(cause) => match CURES.iter().find(|(symptom, _)| cause.contains(symptom)) {
            Some((_, cure)) => unavailable(format!("{cause}; {cure}")),
            None => unavailable(cause),
        },
        rejected => rejected,
    }
}
