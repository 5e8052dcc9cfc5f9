//! Whether a connection uses TLS, and with which certificates. With TLS, the server's certificate is always verified.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bombay_runtime::platform::Mutex;
use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, InconsistentKeys, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::host::Host;
use super::parameters::Parameters;
use super::verifier::Verifier;
use crate::BoxError;

const MODES: [(&str, SslMode); 6] = [
    ("prefer", SslMode::Prefer),
    ("disable", SslMode::Disable),
    ("allow", SslMode::Prefer),
    ("require", SslMode::Require),
    ("verify-ca", SslMode::Require),
    ("verify-full", SslMode::Require),
];

pub(super) struct Tls {
    /// The authorities to trust in place of the system's.
    authority: Option<PathBuf>,
    revoked: Option<PathBuf>,
    /// The client's certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
    pub checks_name: bool,
    loaded: Mutex<Option<MakeRustlsConnect>>,
}

impl Tls {
    /// Returns `None` if connections are not to be encrypted.
    pub fn new(
        parameters: &Parameters,
        driver: &Config,
        hosts: &[Host],
        authority: Option<&Path>,
    ) -> Result<Option<Self>, String> {
        let path = |key| parameters.get(key).map(PathBuf::from);
        let implies_tls = path("sslrootcert").or(path("sslcert")).is_some()
            || driver.get_channel_binding() == ChannelBinding::Require;
        let is_plain = match parameters.choice("sslmode", &MODES)? {
            SslMode::Disable => true,
            SslMode::Prefer if !implies_tls => hosts.iter().all(Host::is_local),
            _ => hosts.iter().all(Host::is_socket),
        };
        if is_plain {
            return Ok(None);
        }
        let identity = match (path("sslcert"), path("sslkey")) {
            (Some(certificate), key) => Some((certificate.clone(), key.unwrap_or(certificate))),
            (None, Some(_)) => return Err("`sslkey` needs its certificate in `sslcert`".into()),
            (None, None) => None,
        };
        let own_root = path("sslrootcert").filter(|root| root != Path::new("system"));
        Ok(Some(Self {
            // Anyone can get a certificate from a public authority, so with those only the name proves anything.
            checks_name: parameters.get("sslmode") != Some("verify-ca") || own_root.is_none(),
            authority: authority.map(PathBuf::from).or(own_root),
            revoked: path("sslcrl"),
            identity,
            loaded: Mutex::default(),
        }))
    }

    /// Reads the files, which blocks. It is called for each connection, so that a renewed certificate is picked up.
    /// While the files are unusable, as in the middle of a renewal, what was read last goes on being used.
    pub fn load(&self) -> Result<MakeRustlsConnect, String> {
        let has_files = self.authority.is_some() || self.revoked.is_some() || self.identity.is_some();
        let last = self.loaded.lock().clone();
        if let (Some(last), false) = (&last, has_files) {
            return Ok(last.clone());
        }
        match (self.config(), last) {
            (Ok(config), _) => Ok(self.loaded.lock().insert(MakeRustlsConnect::new(config)).clone()),
            (Err(cause), None) => Err(format!("the certificates for PostgreSQL: {cause}")),
            (Err(cause), Some(last)) => {
                tracing::warn!(%cause, "the certificates for PostgreSQL are unusable, so the earlier ones are kept");
                Ok(last)
            }
        }
    }

    fn config(&self) -> Result<ClientConfig, BoxError> {
        #[allow(deprecated, reason = "the other provider, which is post-quantum, takes minutes of C to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.verifier(&provider)?));
        let mut config = match &self.identity {
            Some((certificate, key)) => {
                builder.with_client_cert_resolver(Arc::new(identity(certificate, key, &provider)?))
            }
            None => builder.with_no_client_auth(),
        };
        // A server demands this with `sslnegotiation=direct`.
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(config)
    }

    fn verifier(&self, provider: &Arc<CryptoProvider>) -> Result<Verifier, BoxError> {
        let (mut roots, mut trusted) = (RootCertStore::empty(), Vec::<CertificateDer>::new());
        if let Some(file) = &self.authority {
            trusted = read_all(file, "certificate")?;
            trusted.iter().try_for_each(|root| roots.add(root.clone())).map_err(|cause| in_file(file, cause))?;
        } else if roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs).0 == 0 {
            return Err("the system trusts no authority; name the server's in `sslrootcert`".into());
        }
        let revoked = self.revoked.as_deref().map(|file| read_all(file, "revocation list")).transpose()?;
        let builder = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
        let standard = builder.with_crls(revoked.unwrap_or_default()).enforce_revocation_expiration().build()?;
        Ok(Verifier { standard, trusted, checks_name: self.checks_name })
    }
}

fn identity(certificate: &Path, key: &Path, provider: &CryptoProvider) -> Result<SingleCertAndKey, String> {
    let chain = read_all(certificate, "certificate")?;
    let private: PrivateKeyDer = read_all(key, "private key without a passphrase, as `sslkey` needs")?.remove(0);
    let signer = provider.key_provider.load_private_key(private).map_err(|cause| in_file(key, cause))?;
    let identity = CertifiedKey::new(chain, signer);
    // The check also fails for a certificate of X.509 version 1, which rustls cannot read but PostgreSQL takes.
    if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err(in_file(key, "it is not the key of `sslcert`"));
    }
    Ok(identity.into())
}

/// Reads the items of one kind from a PEM file, which must hold at least one.
fn read_all<T: PemObject>(file: &Path, kind: &str) -> Result<Vec<T>, String> {
    let text = std::fs::read(file).map_err(|cause| in_file(file, cause))?;
    // As in OpenSSL, a byte-order mark does not hide the first item.
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let items = T::pem_slice_iter(text).collect::<Result<Vec<_>, _>>().ok().filter(|items| !items.is_empty());
    items.ok_or_else(|| in_file(file, format!("it holds no PEM {kind}")))
}

fn in_file(file: &Path, cause: impl Display) -> String {
    format!("{}: {cause}", file.display())
}
