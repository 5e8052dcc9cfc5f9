//! Nodes and outside clients for a test, and ways to wait for them.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bombay::remote::{Network, Node};
use serde_json::json;
use zenoh::query::ConsolidationMode;

/// A generous time limit, whose only job is to end a test that would otherwise hang.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(60);

/// Returns an endpoint on a free port, never the same one twice. The port is below the ephemeral range, so that no
/// outgoing connection takes it first.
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

/// Opens `N` nodes that each dial those before them, and also returns the first one's endpoint.
pub async fn mesh<const N: usize>() -> ([Node; N], String) {
    let endpoints = [(); N].map(|()| endpoint("tcp"));
    let mut nodes = Vec::new();
    for (n, own) in endpoints.iter().enumerate() {
        let network = Network::default().listen(own);
        nodes.push(open(endpoints[..n].iter().fold(network, |network, other| network.connect(other))).await);
    }
    (nodes.try_into().unwrap(), endpoints[0].clone())
}

pub async fn soon<F: Future>(future: F) -> F::Output {
    tokio::time::timeout(TEST_TIMEOUT, future).await.expect("it never happened")
}

pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    soon(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

/// A plain Zenoh session without Bombay, such as a program in another language would open.
pub struct ZenohClient(pub zenoh::Session);

impl ZenohClient {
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

    /// Sends a query and returns every reply. An error reply is returned as its text.
    pub async fn get(&self, key: &str, payload: &[u8]) -> Vec<Result<Vec<u8>, String>> {
        let get = self.0.get(key).payload(payload).consolidation(ConsolidationMode::None).timeout(TEST_TIMEOUT);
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

/// A TCP proxy between two nodes, whose connections a test can cut.
pub struct Proxy {
    pub endpoint: String,
    links: Arc<Mutex<Vec<TcpStream>>>,
}

impl Proxy {
    pub fn to(target: &str) -> Self {
        let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), target["tcp/".len()..].to_owned());
        let proxy = Self { endpoint: format!("tcp/{}", listener.local_addr().unwrap()), links: Arc::default() };
        let links = proxy.links.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(&target) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    links.lock().unwrap().push(from.try_clone().unwrap());
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    std::thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
                }
            }
        });
        proxy
    }

    pub fn cut(&self) {
        self.links.lock().unwrap().drain(..).for_each(|link| drop(link.shutdown(Shutdown::Both)));
    }
}
