//! Carries the calls between services as Zenoh queries.
//!
//! The node and its futures stay behind trait objects. Otherwise the compiler would walk Zenoh's types to prove that an
//! application's futures are `Send`, and exceed its recursion limit.

use std::time::Duration;

use bombay_runtime::platform::BoxFuture;
use bombay_runtime::remote::{Incoming, Network, Node, NodeError};

use super::link::{Arrival, Connect, Handler, Link};
use crate::Error;
use crate::store::port::Pending;

/// All services use this namespace with each other, whatever namespace their own clusters have.
const NAMESPACE: &str = "bombay.integration";

fn network_error(error: NodeError) -> Error {
    Error::Wiring(format!("the integration network: {error}"))
}

impl Connect for Network {
    fn connect(&self) -> Pending<'_, Box<dyn Link>> {
        let opening = Node::open(self.clone().namespace(NAMESPACE));
        Box::pin(async { Ok(Box::new(opening.await.map_err(network_error)?) as _) })
    }
}

impl Link for Node {
    fn call<'a>(&'a self, address: &'a str, frame: Vec<u8>, limit: Duration) -> BoxFuture<'a, Result<Vec<u8>, String>> {
        Box::pin(async move { self.call_bytes(address, frame, limit).await.map_err(|error| error.to_string()) })
    }

    fn reaches(&self, address: &str) -> bool {
        self.is_served(address)
    }

    fn try_another(&self, address: &str) {
        Node::try_another(self, address);
    }

    fn serve(&self, address: &str, handler: Handler) -> Result<Box<dyn Send>, Error> {
        let arrive = move |incoming: Incoming| {
            handler(Arrival { frame: incoming.payload().into(), reply: Box::new(|reply| incoming.reply(reply)) });
        };
        Ok(Box::new(self.serve_bytes(address, arrive).map_err(network_error)?))
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(Node::close(self))
    }
}
