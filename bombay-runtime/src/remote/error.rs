//! The error type of a node.

use alloc::string::String;
use std::path::PathBuf;

/// Why a node cannot be opened, or cannot serve or look up a name.
///
/// ```
/// # use bombay_runtime::remote::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let opened = Node::open(Network::default().listen("127.0.0.1:7447")).await;
/// assert!(matches!(opened, Err(NodeError::Endpoint(_))), "the protocol is missing");
/// # }
/// ```
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NodeError {
    /// The endpoint is not `tcp/host:port` or `tls/host:port`.
    #[error("`{0}` is not an endpoint; write `tcp/host:port` or `tls/host:port`")]
    Endpoint(String),
    /// The endpoint is plain TCP beyond loopback, and [`Network::insecure`](super::Network::insecure) was not called.
    #[error("`{0}` is open to other machines; use a `tls/` endpoint with `mutual_tls`, or opt out with `insecure`")]
    Unprotected(String),
    /// The endpoint is `tls/`, and [`Network::mutual_tls`](super::Network::mutual_tls) was not called.
    #[error("`{0}` needs certificates; give them with `mutual_tls`")]
    NoCertificates(String),
    /// A certificate or key file cannot be used.
    #[error("`{}` cannot be used for TLS: {reason}", path.display())]
    #[non_exhaustive]
    Pem {
        /// The path of the file.
        path: PathBuf,
        /// What is wrong with the file.
        reason: String,
    },
    /// A namespace or a name cannot be used. The text says what is allowed.
    #[error("{0}")]
    Name(String),
    /// This node serves something under that name already.
    #[error("this node serves something under that name already")]
    Taken,
    /// This node has reached its limit on served names and subscriptions.
    #[error("this node serves too many names; withdraw some, or serve one actor that routes to the others")]
    Full,
    /// The node could not start, as when its port is in use.
    #[error("the node could not be opened: {0}")]
    Open(String),
    /// The node has been closed.
    #[error("the node is closed")]
    Closed,
}
