//! Reports when the certificate that this node's listeners show will expire.
//!
//! Zenoh reads the PEM files each time it dials, but only once for a listener, and has no call that replaces a
//! listener. So a renewed file says nothing about the running node, and only this report does.

use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use x509_parser::parse_x509_certificate;

use crate::observe;
use crate::remote::Network;

/// Call this just before the listeners are opened. It blocks while it reads the file.
pub(super) fn report_expiry(network: &Network) {
    // Zenoh refuses a listener whose certificate cannot be read, with an error of its own.
    let Some(chain) = network.tls.as_ref().and_then(|tls| std::fs::read(&tls.certificate).ok()) else { return };
    // A link closes as soon as any certificate of the chain expires.
    let expiry = |der: CertificateDer| Some(parse_x509_certificate(&der).ok()?.1.validity().not_after.timestamp());
    let Some(expires) = CertificateDer::pem_slice_iter(&chain).map_while(Result::ok).filter_map(expiry).min() else {
        return;
    };
    for endpoint in network.listen.iter().filter(|endpoint| endpoint.starts_with("tls/")) {
        observe::certificate(endpoint, expires);
    }
}
