//! Carries bytes between nodes: calls, hints and presence. No other module uses Zenoh.
//!
//! Zenoh delivers a query to the best match in *each* of its routing regions, so a call to a key that two nodes serve
//! would be handled twice. Nodes therefore call each other by address, `<namespace>/@node/<node>/<key>`, which they
//! learn from a liveliness token of that name. Outside clients call `<namespace>/<key>`, the gateway address, which
//! reaches the node that they are attached to. That node relays the call if it does not serve the key.

mod call;
mod certificate;
mod config;
mod declared;
mod directory;
mod incoming;
mod pubsub;
mod serve;
mod session;
mod work_queue;

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use core::fmt;

pub use call::CallError;
pub use declared::Declared;
pub(super) use incoming::CallFailure;
pub use incoming::Incoming;
pub(super) use work_queue::{Budget, Permit};

use super::{Network, NodeError};
use session::Core;

/// The most bytes in a call or its reply.
const MAX_MESSAGE: usize = 8 << 20;
/// The most bytes in a key. A much longer key would abort the process inside Zenoh.
const MAX_KEY: usize = 2048;

/// This process's connection to a [`Network`], through which it serves and reaches remote actors. A node is cheap to
/// clone.
///
/// The node closes in the background once every clone, and everything made from a clone, has been dropped. Call
/// [`Node::close`] before the process exits, or answers that have not been sent yet may be lost.
///
/// ```
/// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
/// # use bombay_runtime::remote::*;
/// # #[derive(Msg)] #[msg(crate = bombay, remote)] enum CounterMsg { Add(u64), Get(Reply<u64>) }
/// # struct Counter(u64);
/// # impl Actor for Counter { type Msg = CounterMsg; type Error = BoxError;
/// #     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
/// #         Ok(match msg { CounterMsg::Add(n) => self.0 += n, CounterMsg::Get(to) => to.send(self.0) }) } }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let node = Node::open(Network::default()).await?;
/// let _served = node.serve("counter", &bombay::spawn(Counter(0)))?;
///
/// // On this node, or on any that is connected to it:
/// let counter = node.actor::<CounterMsg>("counter")?;
/// assert!(counter.reachable().await);
/// counter.tell(CounterMsg::Add(2)).await?;
/// assert_eq!(counter.ask(CounterMsg::Get).await?, 2);
/// node.close().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Node(Arc<CloseOnDrop>);

/// Closes the node when the last `Node` is dropped. Zenoh's callbacks hold the `Core` too, so its reference count
/// cannot tell when that is.
struct CloseOnDrop(Arc<Core>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.begin_closing();
    }
}

impl Node {
    /// Opens a node, which starts to listen on and dial the endpoints of `network`. This does not wait for any other
    /// node.
    ///
    /// # Cancel safety
    /// A node whose opening was cancelled closes in the background.
    pub async fn open(network: Network) -> Result<Self, NodeError> {
        session::open(network).await
    }

    /// Sends the queued answers, and then closes the node and all its clones. Once this returns, the TCP ports that the
    /// node listened on are free.
    ///
    /// # Cancel safety
    /// Once the future has been polled, the node goes on closing even if the future is dropped.
    pub async fn close(&self) {
        self.core().begin_closing();
        self.core().closed().await;
    }

    fn core(&self) -> &Arc<Core> {
        &self.0.0
    }

    /// Checks `key`, and prefixes it with the namespace.
    fn absolute(&self, key: &str) -> Result<String, NodeError> {
        check_key(key).map(|()| format!("{}/{key}", self.core().namespace))
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node").field("namespace", &self.core().namespace).finish_non_exhaustive()
    }
}

fn check_key(key: &str) -> Result<(), NodeError> {
    let plain = |chunk: &str| !chunk.is_empty() && !chunk.starts_with('@') && !chunk.contains(['*', '$', '?', '#']);
    if key.len() <= MAX_KEY && key.split('/').all(plain) {
        return Ok(());
    }
    Err(NodeError::Name(format!(
        "a key is at most {MAX_KEY} bytes of chunks without `*`, `$`, `?`, `#` or a leading `@`"
    )))
}
