//! This service's connection to the network on which services exchange integration events.

use std::borrow::Borrow;
use std::time::Duration;

use bombay_runtime::platform::Shared;
use bombay_runtime::remote::{self, Network, Node};

use super::frame::Acknowledged;
use super::frame::{Answer, Frame, Message};
use crate::Error;
use crate::bus::stream::check_name;
use crate::store::Access;
use crate::store::port::Pending;

/// All services use this namespace for integration events, whatever namespace their own clusters have.
const NAMESPACE: &str = "bombay.integration";
/// How long an inbox works on a frame before it answers that it is not done.
pub(super) const FRAME_TIMEOUT: Duration = Duration::from_secs(10);
/// How long an outbox waits for an answer. It is longer than [`FRAME_TIMEOUT`], so that a slow inbox can say so.
const CALL_TIMEOUT: Duration = Duration::from_secs(15);

/// This service's name, and its Zenoh node. The node and the futures that hold it are boxed. Otherwise the compiler
/// would walk Zenoh's types to prove that an application's futures are `Send`, and exceed its recursion limit.
pub(crate) struct ServiceNetwork {
    pub(super) service: String,
    node: Box<dyn Borrow<Node> + Send + Sync>,
}

/// The Zenoh key of a service's inbox. A service's name has been checked, so it holds no wildcard and no `/`.
pub(super) fn address(service: &str) -> String {
    format!("inbox/{service}")
}

pub(super) fn network_error(error: remote::NodeError) -> Error {
    Error::Wiring(format!("the integration network: {error}"))
}

impl ServiceNetwork {
    /// Connects to the network. `settings` are the service's name and its network. Returns `None` if there are no
    /// settings, or if the bus is read-only.
    pub(crate) fn open(settings: Option<(String, Network)>, access: Access) -> Pending<'static, Option<Shared<Self>>> {
        Box::pin(async move {
            let Some((service, network)) = settings else { return Ok(None) };
            check_name(&service)?;
            if access == Access::ReadOnly {
                return Ok(None);
            }
            let node = Node::open(network.namespace(NAMESPACE)).await.map_err(network_error)?;
            Ok(Some(Shared::new(Self { service, node: Box::new(node) })))
        })
    }

    pub(super) fn node(&self) -> &Node {
        (*self.node).borrow()
    }

    /// Sends one frame, and waits until `receiver` has acknowledged it.
    pub(super) fn send<'a>(&'a self, receiver: &'a str, messages: Vec<Message>) -> Pending<'a, Acknowledged> {
        Box::pin(self.call(receiver, messages))
    }

    async fn call(&self, receiver: &str, messages: Vec<Message>) -> Result<Acknowledged, Error> {
        let frame = Frame::write(&self.service, messages)?;
        let cause = match self.node().call_bytes(&address(receiver), frame, CALL_TIMEOUT).await {
            Ok(reply) => match Answer::read(&reply) {
                Ok(Answer::Acknowledged(acknowledged)) => return Ok(acknowledged),
                Ok(Answer::Unacknowledged { code, text }) => format!("{code:.64}: {text:.512}"),
                Err(error) => error.to_string(),
            },
            Err(error) => error.to_string(),
        };
        Err(Error::Unavailable(format!("the service `{receiver}` has not acknowledged: {cause}")))
    }
}
