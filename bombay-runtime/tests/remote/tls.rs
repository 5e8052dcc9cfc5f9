//! Mutual TLS, with authorities that each test makes for itself.

use std::path::PathBuf;

use bombay::remote::{Network, Node, NodeError};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;
use tempfile::TempDir;

use crate::ledger::{LedgerMsg, find, serve};
use crate::rig::{Outsider, endpoint, open};

/// An authority, and a certificate from it for 127.0.0.1.
struct Papers(TempDir);

impl Papers {
    fn issue(authority: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, authority);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &issuer).unwrap();
        let papers = Self(tempfile::tempdir().unwrap());
        for (file, pem) in
            [("authority", issuer.pem()), ("certificate", certificate.pem()), ("key", key.serialize_pem())]
        {
            std::fs::write(papers.path(file), pem).unwrap();
        }
        papers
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
    let (ours, theirs, door) = (Papers::issue("ours"), Papers::issue("theirs"), endpoint("tls"));
    let _served = serve(&open(ours.network().listen(&door)).await, "ledger");
    let showing = |papers: &Papers| {
        json!({
            "root_ca_certificate": ours.path("authority"),
            "enable_mtls": true,
            "connect_certificate": papers.path("certificate"),
            "connect_private_key": papers.path("key"),
        })
    };
    let showing_none = json!({ "root_ca_certificate": ours.path("authority") });
    assert!(Outsider::try_attach("client", &door, showing_none).await.is_err());
    assert!(Outsider::try_attach("client", &door, showing(&theirs)).await.is_err());
    assert!(Outsider::try_attach("client", &door.replace("tls", "tcp"), json!({})).await.is_err());
    assert!(Outsider::try_attach("client", &door, showing(&ours)).await.is_ok());

    let ledger = find(&open(ours.network().connect(&door)).await, "ledger").await;
    ledger.tell(LedgerMsg::Add(1)).await.unwrap();
    assert_eq!(ledger.ask(LedgerMsg::Entries).await.unwrap(), [1]);
}

#[tokio::test]
async fn a_node_that_only_dials_reports_an_unusable_file_when_it_opens() {
    let papers = Papers::issue("ours");
    for wrong in ["missing", "certificate"] {
        let network =
            Network::default().mutual_tls(papers.path("authority"), papers.path("certificate"), papers.path(wrong));
        let opened = Node::open(network.connect(&endpoint("tls"))).await;
        assert!(matches!(opened, Err(NodeError::Pem { path, .. }) if path == papers.path(wrong)));
    }
}
