//! Nodes and outside clients for a test, and ways to wait for them.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use bombay_runtime::remote::{Network, Node};
use serde_json::json;
use zenoh::query::ConsolidationMode;

/// Only ends a test that would otherwise hang.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A free port, below those that the system gives to outgoing links, and never the same one twice.
pub fn endpoint(protocol: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    loop {
        let port = 10_000 + (std::process::id() % 200 * 100 + NEXT.fetch_add(1, Ordering::Relaxed)) % 20_000;
        if TcpListener::bind(format!("127.0.0.1:{port}")).is_ok() {
            return format!("{protocol}/127.0.0.1:{port}");
        }
    }
}

pub async fn open(network: Network) -> Node {
    Node::open(network).await.unwrap()
}

/// Nodes in a row, each of which dials the one before it, and where the first listens.
pub async fn chain<const N: usize>() -> ([Node; N], String) {
    let endpoints = [(); N].map(|()| endpoint("tcp"));
    let mut nodes = vec![open(Network::default().listen(&endpoints[0])).await];
    for pair in endpoints.windows(2) {
        nodes.push(open(Network::default().connect(&pair[0]).listen(&pair[1])).await);
    }
    (nodes.try_into().unwrap(), endpoints[0].clone())
}

pub async fn soon<F: Future>(future: F) -> F::Output {
    tokio::time::timeout(PATIENCE, future).await.expect("it never happened")
}

pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    soon(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

/// A plain Zenoh session, as a program in another language has.
pub struct Outsider(pub zenoh::Session);

impl Outsider {
    pub async fn attach(mode: &str, endpoint: &str) -> Self {
        Self::try_attach(mode, endpoint, json!({})).await.unwrap()
    }

    pub async fn try_attach(mode: &str, endpoint: &str, tls: serde_json::Value) -> zenoh::Result<Self> {
        let config = json!({
            "mode": mode,
            "listen": { "endpoints": [] },
            "connect": { "endpoints": [endpoint] },
            "scouting": { "multicast": { "enabled": false }, "gossip": { "enabled": false } },
            "transport": { "link": { "tls": tls } },
        });
        zenoh::open(zenoh::Config::from_json5(&config.to_string())?).await.map(Self)
    }

    /// Every reply, with an error reply as its text.
    pub async fn get(&self, key: &str, payload: &[u8]) -> Vec<Result<Vec<u8>, String>> {
        let get = self.0.get(key).payload(payload).consolidation(ConsolidationMode::None).timeout(PATIENCE);
        let (replies, mut all) = (get.await.unwrap(), Vec::new());
        while let Ok(reply) = replies.recv_async().await {
            all.push(match reply.result() {
                Ok(sample) => Ok(sample.payload().to_bytes().into()),
                Err(error) => Err(error.payload().try_to_string().unwrap().into()),
            });
        }
        all
    }
}
