//! A service's place on the network that it shares with other services.

use std::borrow::Borrow;
use std::time::Duration;

use bombay_runtime::remote::{self, Network, Node};

use super::frame::{Answer, Frame, Message};
use crate::bus::stream::check_name;
use crate::store::Access;
use crate::store::port::Pending;
use crate::{Error, Options};

/// Every service meets the others here, whatever namespace its own cluster has.
const NAMESPACE: &str = "bombay.integration";
/// How long an inbox works on a frame before it answers that it is not done.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// Longer than that, so that a slow receiver can say so.
const CALL_LIMIT: Duration = Duration::from_secs(15);

impl Options {
    /// Connects the bus's [outbox and inbox](crate::integration) to other services, under the name `service`: 1 to 64
    /// letters, digits, `_`, `-` or `.`. Receivers remember what they have had by that name, so it can never change.
    ///
    /// All nodes of a cluster give the same name. `network` needs other ports than the cluster's own, and its
    /// namespace is not used. Without this call, or read-only, the outbox waits and nothing comes in.
    pub fn integration(mut self, service: impl Into<String>, network: Network) -> Self {
        self.integration = Some((service.into(), network));
        self
    }
}

/// The node and the futures that hold it are boxed. Otherwise the proof that an application's futures are `Send` walks
/// Zenoh's types, past the compiler's recursion limit.
pub(in crate::engine) struct Link {
    pub(super) service: String,
    node: Box<dyn Borrow<Node> + Send + Sync>,
}

/// A service's name was checked to be plain text, so it cannot widen or cut the key.
pub(super) fn address(service: &str) -> String {
    format!("inbox/{service}")
}

pub(super) fn network_error(error: remote::NodeError) -> Error {
    Error::Wiring(format!("the integration network: {error}"))
}

impl Link {
    pub(in crate::engine) fn open(options: &mut Options) -> Pending<'static, Option<Self>> {
        let (settings, access) = (options.integration.take(), options.access);
        Box::pin(async move {
            let Some((service, network)) = settings else { return Ok(None) };
            check_name(&service)?;
            if access == Access::ReadOnly {
                return Ok(None);
            }
            let node = Node::open(network.namespace(NAMESPACE)).await.map_err(network_error)?;
            Ok(Some(Self { service, node: Box::new(node) }))
        })
    }

    pub(super) fn node(&self) -> &Node {
        (*self.node).borrow()
    }

    /// Returns, once `receiver` has acknowledged them all, the indices of those that it ignored as older.
    pub(super) fn send<'a>(&'a self, receiver: &'a str, messages: Vec<Message>) -> Pending<'a, Vec<usize>> {
        Box::pin(self.call(receiver, messages))
    }

    async fn call(&self, receiver: &str, messages: Vec<Message>) -> Result<Vec<usize>, Error> {
        let frame = Frame::write(&self.service, messages)?;
        let cause = match self.node().call_bytes(&address(receiver), frame, CALL_LIMIT).await {
            Ok(reply) => match Answer::read(&reply) {
                Ok(Answer::Acknowledged { older }) => return Ok(older),
                Ok(Answer::Unacknowledged { code, text }) => format!("{code:.64}: {text:.512}"),
                Err(error) => error.to_string(),
            },
            Err(error) => error.to_string(),
        };
        Err(Error::Unavailable(format!("the service `{receiver}` has not acknowledged: {cause}")))
    }
}
