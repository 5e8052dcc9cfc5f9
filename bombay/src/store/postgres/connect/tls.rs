//! Whether a connection uses TLS, and with which certificates. With TLS, the server's certificate is always verified.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, InconsistentKeys, RootCertStore, SupportedProtocolVersion};
use tokio_postgres::config::{ChannelBinding, SslNegotiation};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::host::Host;
use super::parameters::Parameters;
use super::verifier::Verifier;
use crate::BoxError;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Encryption {
    Never,
    /// Only if the server refuses a plain connection.
    IfDemanded,
    Always,
}

#[derive(Clone, Copy, PartialEq)]
enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
}

pub(super) struct Tls {
    pub encryption: Encryption,
    /// The authorities to trust in place of the system's.
    authority: Option<PathBuf>,
    system_roots: OnceLock<Arc<RootCertStore>>,
    revoked: Option<PathBuf>,
    /// The client's certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
    checks_name: bool,
    sends_name: bool,
    versions: Vec<&'static SupportedProtocolVersion>,
}

impl Tls {
    pub fn new(
        parameters: &Parameters,
        driver: &tokio_postgres::Config,
        hosts: &[Host],
        authority: Option<&Path>,
    ) -> Result<Self, String> {
        let modes = [
            ("disable", SslMode::Disable),
            ("allow", SslMode::Prefer),
            ("prefer", SslMode::Prefer),
            ("require", SslMode::Require),
            ("verify-ca", SslMode::VerifyCa),
            ("verify-full", SslMode::Require),
        ];
        let mode = parameters.choice("sslmode", &modes)?.unwrap_or(SslMode::Prefer);
        let root = parameters.get("sslrootcert");
        let implies_tls = root == Some("system")
            || driver.get_channel_binding() == ChannelBinding::Require
            || driver.get_ssl_negotiation() == SslNegotiation::Direct;
        let encryption = match mode {
            SslMode::Disable => Encryption::Never,
            _ if hosts.iter().all(Host::is_socket) => Encryption::Never,
            SslMode::Prefer if !implies_tls && hosts.iter().all(Host::is_local) => Encryption::IfDemanded,
            _ => Encryption::Always,
        };
        let path = |key| parameters.get(key).map(PathBuf::from);
        let authority = authority.map(PathBuf::from).or(path("sslrootcert").filter(|_| root != Some("system")));
        let identity = match (path("sslcert"), path("sslkey")) {
            (Some(certificate), key) => Some((certificate.clone(), key.unwrap_or(certificate))),
            (None, Some(_)) => return Err("`sslkey` needs its certificate in `sslcert`".into()),
            (None, None) => None,
        };
        Ok(Self {
            encryption,
            // Anyone can get a certificate from a public authority, so with those only the name proves anything.
            checks_name: mode != SslMode::VerifyCa || authority.is_none(),
            authority,
            system_roots: OnceLock::new(),
            revoked: path("sslcrl"),
            identity,
            sends_name: parameters.choice("sslsni", &[("0", false), ("1", true)])?.unwrap_or(true),
            versions: versions(parameters)?,
        })
    }

    /// Reads the files, which blocks. It is called for each connection, so that a renewed certificate is picked up.
    pub fn load(&self) -> Result<MakeRustlsConnect, String> {
        let config = self.config().map_err(|cause| format!("the certificates for PostgreSQL: {cause}"))?;
        Ok(MakeRustlsConnect::new(config))
    }

    fn config(&self) -> Result<ClientConfig, BoxError> {
        #[allow(deprecated, reason = "the other provider, which is post-quantum, takes minutes of C to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&self.versions)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.verifier(&provider)?));
        let mut config = match &self.identity {
            Some((certificate, key)) => {
                builder.with_client_cert_resolver(Arc::new(identity(certificate, key, &provider)?))
            }
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = self.sends_name;
        // A server demands this with `sslnegotiation=direct`.
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(config)
    }

    fn verifier(&self, provider: &Arc<CryptoProvider>) -> Result<Verifier, BoxError> {
        let mut trusted: Vec<CertificateDer> = Vec::new();
        let roots = if let Some(file) = &self.authority {
            let mut roots = RootCertStore::empty();
            trusted = read_all(file, "certificate")?;
            trusted.iter().try_for_each(|root| roots.add(root.clone())).map_err(|cause| in_file(file, cause))?;
            Arc::new(roots)
        } else {
            self.system_roots.get_or_init(system_roots).clone()
        };
        if roots.is_empty() {
            return Err("the system trusts no authority; name the server's in `sslrootcert`".into());
        }
        let revoked = self.revoked.as_deref().map(|file| read_all(file, "revocation list")).transpose()?;
        let builder = WebPkiServerVerifier::builder_with_provider(roots, provider.clone());
        let standard = builder.with_crls(revoked.unwrap_or_default()).enforce_revocation_expiration().build()?;
        Ok(Verifier { standard, trusted, checks_name: self.checks_name })
    }
}

fn system_roots() -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
}

fn versions(parameters: &Parameters) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    let minors = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
    let lowest = parameters.choice("ssl_min_protocol_version", &minors)?.unwrap_or(2);
    let highest = parameters.choice("ssl_max_protocol_version", &minors)?.unwrap_or(3);
    let allowed = [(3, &TLS13), (2, &TLS12)].into_iter().filter(|(minor, _)| (lowest..=highest).contains(minor));
    Some(allowed.map(|(_, version)| version).collect::<Vec<_>>())
        .filter(|versions| !versions.is_empty())
        .ok_or_else(|| "`ssl_max_protocol_version` rules out TLSv1.2 and TLSv1.3, the only ones supported".into())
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
    let items = T::pem_slice_iter(&text).collect::<Result<Vec<_>, _>>().ok().filter(|items| !items.is_empty());
    items.ok_or_else(|| in_file(file, format!("it holds no PEM {kind}")))
}

fn in_file(file: &Path, cause: impl Display) -> String {
    format!("{}: {cause}", file.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tls(url: &str) -> Tls {
        let parameters = Parameters::new(url, |_| None).unwrap();
        Tls::new(&parameters, &parameters.driver().unwrap(), &Host::list(&parameters).unwrap(), None).unwrap()
    }

    #[test]
    fn tls_is_required_of_any_server_that_is_not_local() {
        for (url, expected) in [
            ("postgres://u@127.0.0.1/d", Encryption::IfDemanded),
            ("host=/run/postgresql sslmode=require", Encryption::Never),
            ("postgres://db.invalid?sslmode=disable", Encryption::Never),
            ("postgres://db.invalid/d", Encryption::Always),
            ("postgres://localhost,db.invalid/d?sslmode=allow", Encryption::Always),
            ("host=localhost hostaddr=192.0.2.1", Encryption::Always),
            ("postgres://localhost?sslmode=verify-full", Encryption::Always),
            ("postgres://localhost?sslrootcert=system", Encryption::Always),
        ] {
            assert_eq!(tls(url).encryption, expected, "{url}");
        }
    }

    #[test]
    fn the_name_goes_unchecked_only_under_verify_ca_with_a_private_authority() {
        let urls = [
            "sslmode=verify-ca sslrootcert=a",
            "sslmode=verify-ca sslrootcert=system",
            "sslmode=require sslrootcert=a",
        ];
        assert_eq!(urls.map(|url| tls(url).checks_name), [false, true, true]);
    }
}
