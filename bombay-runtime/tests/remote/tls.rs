//! Mutual TLS, with authorities that each test makes for itself.

use std::path::PathBuf;

use bombay::remote::{Network, Node, NodeError};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{ZenohClient, endpoint, open};
use crate::ledger::{LedgerMsg, find, serve};

/// The PEM files of a certificate authority, and of a certificate and key that it issued for 127.0.0.1.
struct Certificates(TempDir);

impl Certificates {
    fn issue(authority: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, authority);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &issuer).unwrap();
        let certificates = Self(tempfile::tempdir().unwrap());
        for (file, pem) in
            [("authority", issuer.pem()), ("certificate", certificate.pem()), ("key", key.serialize_pem())]
        {
            std::fs::write(certificates.path(file), pem).unwrap();
        }
        certificates
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn network(&self) -> Network {
        Network::default().mutual_tls(self.path("authority"), self.path("certificate"), self.path("key"))
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_client_without_the_right_certificate_is_refused() {
    let (ours, theirs, address) = (Certificates::issue("ours"), Certificates::issue("theirs"), endpoint("tls"));
    let _served = serve(&open(ours.network().listen(&address)).await, "ledger");
    let showing = |certificates: &Certificates| {
        json!({
            "root_ca_certificate": ours.path("authority"),
            "enable_mtls": true,
            "connect_certificate": certificates.path("certificate"),
            "connect_private_key": certificates.path("key"),
        })
    };
    let showing_none = json!({ "root_ca_certificate": ours.path("authority") });
    assert!(ZenohClient::try_attach("client", &address, showing_none).await.is_err());
    assert!(ZenohClient::try_attach("client", &address, showing(&theirs)).await.is_err());
    assert!(ZenohClient::try_attach("client", &address.replace("tls", "tcp"), json!({})).await.is_err());
    assert!(ZenohClient::try_attach("client", &address, showing(&ours)).await.is_ok());

    let ledger = find(&open(ours.network().connect(&address)).await, "ledger").await;
    ledger.tell(LedgerMsg::Add(1)).await.unwrap();
    assert_eq!(ledger.ask(LedgerMsg::Entries).await.unwrap(), [1]);
}

#[tokio::test]
async fn a_node_that_only_dials_reports_an_unusable_file_when_it_opens() {
    let certificates = Certificates::issue("ours");
    let key = std::fs::read_to_string(certificates.path("key")).unwrap();
    std::fs::write(certificates.path("marked"), format!("\u{feff}{key}")).unwrap();
    std::fs::write(certificates.path("encrypted"), key.replace("PRIVATE", "ENCRYPTED PRIVATE")).unwrap();
    for wrong in ["missing", "certificate", "marked", "encrypted"] {
        let network = Network::default().mutual_tls(
            certificates.path("authority"),
            certificates.path("certificate"),
            certificates.path(wrong),
        );
        let opened = Node::open(network.connect(&endpoint("tls"))).await;
        assert!(matches!(opened, Err(NodeError::Pem { path, .. }) if path == certificates.path(wrong)));
    }
}
