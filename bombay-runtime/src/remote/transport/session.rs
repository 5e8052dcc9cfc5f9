//! Opens, runs and closes a Zenoh session. All of that happens on the node's own threads, because Zenoh's calls block,
//! and panic on a `current_thread` runtime.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, Ordering};
use std::thread::{Builder, scope};

use tokio::sync::{oneshot, watch};
use zenoh::sample::SampleKind;
use zenoh::{Session, Wait};

use super::certificate;
use super::config::config;
use super::declared::Declarations;
use super::directory::Directory;
use super::serve::Handlers;
use super::work_queue::{Budget, WorkQueue, Worker};
use super::{CloseOnDrop, Node};
use crate::remote::{Network, NodeError};

const MAX_CALLS: usize = 16_384;
const MAX_HINTS: usize = 1024;

/// What a node's handles, threads and callbacks share.
pub(super) struct Core {
    pub namespace: String,
    /// The prefix of this node's own addresses: `<namespace>/@node/<node>`.
    pub address: String,
    pub handlers: Handlers,
    pub directory: Directory,
    pub calls: WorkQueue,
    pub replies: WorkQueue,
    /// The queue for declaring, undeclaring and publishing hints.
    pub housekeeping: WorkQueue,
    pub outgoing: Budget,
    /// Bounds the `calls` queue. `outgoing` cannot do that, because a withdrawn call frees its `outgoing` permit at
    /// once, but stays in the queue until the worker reaches it.
    pub queued: Budget,
    pub incoming: Budget,
    pub hints: Budget,
    pub declarations: Declarations,
    closing: AtomicBool,
    running: watch::Receiver<()>,
}

impl Core {
    pub fn begin_closing(&self) {
        if !self.closing.swap(true, Ordering::Relaxed) {
            self.housekeeping.stop();
        }
    }

    pub fn is_closing(&self) -> bool {
        self.closing.load(Ordering::Relaxed)
    }

    pub async fn closed(&self) {
        let _ = self.running.clone().changed().await;
    }
}

type Opened = oneshot::Sender<Result<Node, NodeError>>;

pub(super) async fn open(network: Network) -> Result<Node, NodeError> {
    let (opened, node) = oneshot::channel();
    thread("node").spawn(move || run_session(&network, opened)).map_err(failed)?;
    node.await.map_err(failed)?
}

/// The node's main thread: opens the session, does the housekeeping until the node closes, and closes the session.
fn run_session(network: &Network, opened: Opened) {
    let session = network.check().and_then(|()| {
        certificate::report_expiry(network);
        config(network).and_then(|config| zenoh::open(config).wait()).map_err(failed)
    });
    let session = match session {
        Ok(session) => session,
        Err(error) => return drop(opened.send(Err(error))),
    };
    let (until_closed, running) = watch::channel(());
    let [(calls, call_worker), (replies, reply_worker), (housekeeping, housekeeping_worker)] =
        [(); 3].map(|()| WorkQueue::new());
    let core = Arc::new(Core {
        namespace: network.namespace.clone(),
        address: format!("{}/@node/{}", network.namespace, session.zid()),
        handlers: Handlers::default(),
        directory: Directory::default(),
        calls,
        replies,
        housekeeping,
        outgoing: Budget::new(MAX_CALLS),
        queued: Budget::new(MAX_CALLS),
        incoming: Budget::new(MAX_CALLS),
        hints: Budget::new(MAX_HINTS),
        declarations: Declarations::default(),
        closing: AtomicBool::new(false),
        running,
    });
    let reply_worker = scope(|threads| {
        let session = &session;
        let calls = thread("calls").spawn_scoped(threads, move || drop(call_worker.run(session)));
        let replies = thread("replies").spawn_scoped(threads, move || reply_worker.run(session));
        let started = calls.as_ref().and(replies.as_ref()).map_err(failed);
        let node = Node(Arc::new(CloseOnDrop(core.clone())));
        // If `open` was cancelled, the node is dropped here, which stops the housekeeping queue and so closes the
        // session.
        drop(opened.send(started.and_then(|_| attach(session, &core).map_err(failed)).map(move |()| node)));
        drop(housekeeping_worker.run(session));
        // Closing the session does not undeclare the node's tokens and subscribers, and a link that comes up meanwhile
        // would outlive the session.
        core.declarations.undeclare_all();
        core.calls.stop();
        core.replies.stop();
        replies.ok().and_then(|replies| replies.join().ok())
    });
    let _ = session.close().wait();
    drop((session, core, until_closed));
    reply_worker.into_iter().for_each(Worker::discard);
}

/// Starts to accept calls, both at this node's own address and at the gateway address that outside clients use. Also
/// starts to track which keys other nodes serve.
fn attach(session: &Session, core: &Arc<Core>) -> zenoh::Result<()> {
    for (prefix, is_gateway) in [(&core.address, false), (&core.namespace, true)] {
        let (core, skip) = (core.clone(), prefix.len() + 1);
        let queryable = session.declare_queryable(format!("{prefix}/**")).complete(true);
        queryable.callback(move |query| core.receive(query, skip, is_gateway)).background().wait()?;
    }
    let (core, addresses) = (core.clone(), format!("{}/@node/**", core.namespace));
    let liveliness = session.liveliness();
    let subscriber = liveliness.declare_subscriber(addresses).history(true).callback(move |token| {
        let is_own = token.key_expr().as_str().strip_prefix(&core.address).is_some_and(|key| key.starts_with('/'));
        if !is_own {
            core.directory.update(token.key_expr().as_str(), token.kind() == SampleKind::Put);
        }
    });
    subscriber.background().wait()
}

fn thread(name: &str) -> Builder {
    Builder::new().name(format!("bombay-{name}"))
}

/// Turns an error into `NodeError::Open`, without the source locations that Zenoh appends to its text.
fn failed(cause: impl ToString) -> NodeError {
    let text = cause.to_string();
    let end = text.find(".rs:").and_then(|place| text[..place].rfind(" at ")).unwrap_or(text.len());
    NodeError::Open(text[..end].into())
}
