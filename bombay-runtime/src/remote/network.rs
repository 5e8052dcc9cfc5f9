//! A node's network settings and their validation, which refuses plain TCP beyond loopback unless the user opts in.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};

use super::NodeError;

/// The network settings of a [`Node`](super::Node). By default a node neither listens nor dials, and it never discovers
/// other nodes by itself.
///
/// Two nodes reach each other if either one dials the other. No node passes messages on between two others.
///
/// ```
/// # use bombay_runtime::remote::Network;
/// let network = Network::default()
///     .listen("tls/10.0.0.1:7447")
///     .connect("tls/10.0.0.2:7447")
///     .mutual_tls("authority.pem", "node.pem", "node.key")
///     .namespace("shop");
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Network {
    pub(super) listen: Vec<String>,
    pub(super) connect: Vec<String>,
    pub(super) tls: Option<Tls>,
    pub(super) namespace: String,
    insecure: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Tls {
    pub authority: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Default for Network {
    fn default() -> Self {
        Self { listen: Vec::new(), connect: Vec::new(), tls: None, namespace: "bombay".into(), insecure: false }
    }
}

impl Network {
    /// Listens for nodes and clients at `tcp/host:port` or `tls/host:port`. Call this once for each endpoint.
    pub fn listen(mut self, endpoint: &str) -> Self {
        self.listen.push(endpoint.into());
        self
    }

    /// Dials `tcp/host:port` or `tls/host:port` in the background, and again whenever the link is lost. Call this once
    /// for each endpoint. A link carries messages in both directions.
    pub fn connect(mut self, endpoint: &str) -> Self {
        self.connect.push(endpoint.into());
        self
    }

    /// Sets the PEM files for every `tls/` endpoint: the certificate authority that signs the other nodes'
    /// certificates, and this node's own certificate and private key.
    ///
    /// An incoming connection is accepted only with a certificate from `authority`. A listener reads the files only
    /// once, so restart the node when its certificate has been renewed.
    ///
    /// **Outgoing connections also trust the public certificate authorities**, and Zenoh cannot turn that off. Someone
    /// who can divert the connection, and who holds a public certificate for the host that you dial, can pose as that
    /// node. To prevent this, dial only private IP addresses or private names, such as those under `.internal`, for
    /// which public authorities issue no certificates.
    pub fn mutual_tls(
        mut self,
        authority: impl AsRef<Path>,
        certificate: impl AsRef<Path>,
        key: impl AsRef<Path>,
    ) -> Self {
        let (authority, certificate, key) = (authority.as_ref(), certificate.as_ref(), key.as_ref());
        self.tls = Some(Tls { authority: authority.into(), certificate: certificate.into(), key: key.into() });
        self
    }

    /// Allows `tcp/` endpoints beyond loopback. These have no encryption and no authentication, so anyone who can reach
    /// such an endpoint can read and send every message.
    pub fn insecure(mut self) -> Self {
        self.insecure = true;
        self
    }

    /// Sets the namespace, which keeps applications on the same network apart. It is 1 to 64 ASCII letters, digits,
    /// `-`, `_` or `.`, and `bombay` by default. A namespace is not access control: anyone who can connect can use any
    /// namespace.
    pub fn namespace(mut self, namespace: &str) -> Self {
        self.namespace = namespace.into();
        self
    }

    /// Validates the settings. It reads the PEM files, which blocks, so it must not run on an async worker thread.
    pub(super) fn check(&self) -> Result<(), NodeError> {
        if !(1..=64).contains(&self.namespace.len()) || !self.namespace.bytes().all(is_plain) {
            return Err(NodeError::Name("a namespace is 1 to 64 ASCII letters, digits, `-`, `_` or `.`".into()));
        }
        self.listen.iter().chain(&self.connect).try_for_each(|endpoint| self.check_endpoint(endpoint))?;
        self.tls.iter().try_for_each(|tls| {
            check_pem::<CertificateDer>(&tls.authority, "CERTIFICATE")?;
            check_pem::<CertificateDer>(&tls.certificate, "CERTIFICATE")?;
            check_pem::<PrivateKeyDer>(&tls.key, "PRIVATE KEY")
        })
    }

    /// Says whether these settings allow `endpoint`, so that a program can name the flag that gave it.
    #[doc(hidden)]
    pub fn check_endpoint(&self, endpoint: &str) -> Result<(), NodeError> {
        match endpoint.split_once('/').map(|(protocol, address)| (protocol, is_loopback(address))) {
            Some(("tcp", Some(loopback))) if loopback || self.insecure => Ok(()),
            Some(("tcp", Some(_))) => Err(NodeError::Unprotected(endpoint.into())),
            Some(("tls", Some(_))) if self.tls.is_some() => Ok(()),
            Some(("tls", Some(_))) => Err(NodeError::NoCertificates(endpoint.into())),
            _ => Err(NodeError::Endpoint(endpoint.into())),
        }
    }
}

pub(super) fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)
}

/// Returns whether `address` is on loopback, or `None` unless it is exactly `host:port`. Zenoh would read a suffix as
/// options, which can turn TLS checks off.
fn is_loopback(address: &str) -> Option<bool> {
    if let Ok(address) = address.parse::<SocketAddr>() {
        return Some(IpAddr::is_loopback(&address.ip()));
    }
    let (host, port) = address.split_once(':')?;
    let valid = (1..=200).contains(&host.len()) && host.bytes().all(is_plain) && port.parse::<u16>().is_ok();
    valid.then_some(host == "localhost")
}

/// Checks a PEM file when the node opens. Dialling happens in the background, where a wrong path would fail silently
/// for ever.
fn check_pem<T: PemObject>(path: &Path, label: &str) -> Result<(), NodeError> {
    let unusable = |reason: String| NodeError::Pem { path: path.into(), reason };
    if path.to_str().is_none_or(|path| path.contains([';', '#', '?'])) {
        return Err(unusable("its path must be UTF-8, without `;`, `#` or `?`".into()));
    }
    let text = std::fs::read_to_string(path).map_err(|cause| unusable(cause.to_string()))?;
    match T::from_pem_slice(text.as_bytes()) {
        Ok(_) => Ok(()),
        Err(_) if text.starts_with('\u{feff}') => Err(unusable("it starts with a byte-order mark; remove that".into())),
        Err(_) if text.contains("ENCRYPTED") => {
            Err(unusable("it has a passphrase; remove that with `openssl pkey`".into()))
        }
        Err(_) => Err(unusable(format!("it holds no PEM {label}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_tcp_beyond_loopback_needs_the_opt_out() {
        for endpoint in ["tcp/0.0.0.0:7447", "tcp/[::]:7447", "tcp/192.0.2.1:7447", "tcp/localhost.invalid:7447"] {
            for network in [Network::default().listen(endpoint), Network::default().connect(endpoint)] {
                let refused = Err(NodeError::Unprotected(endpoint.into()));
                assert_eq!(network.check(), refused);
                assert_eq!(network.clone().mutual_tls("a", "b", "c").check(), refused);
                assert_eq!(network.insecure().check(), Ok(()));
            }
        }
        for endpoint in ["tcp/127.0.0.1:7447", "tcp/[::1]:7447", "tcp/localhost:7447"] {
            assert_eq!(Network::default().listen(endpoint).check(), Ok(()));
        }
    }

    #[test]
    fn an_endpoint_is_a_protocol_a_host_and_a_port_and_nothing_more() {
        for endpoint in ["", "localhost:1", "udp/localhost:1", "tcp/localhost", "tls/localhost:1#enable_mtls=false"] {
            assert_eq!(
                Network::default().insecure().listen(endpoint).check(),
                Err(NodeError::Endpoint(endpoint.into()))
            );
        }
        let bare = Network::default().insecure().connect("tls/localhost:1");
        assert_eq!(bare.check(), Err(NodeError::NoCertificates("tls/localhost:1".into())));
    }

    #[test]
    fn a_namespace_is_one_plain_chunk() {
        for namespace in ["", "*", "a/b", "@a", &"x".repeat(65)] {
            assert!(matches!(Network::default().namespace(namespace).check(), Err(NodeError::Name(_))));
        }
    }
}
