//! Publishes and subscribes to hints (empty messages that wake other nodes) and presence (which keys are announced).
//! Both may be late or lost, so they may only be used to make something happen sooner, never for correctness.

use alloc::sync::Arc;

use zenoh::Wait;
use zenoh::qos::CongestionControl;
use zenoh::sample::{Locality, SampleKind};

use super::serve::ignore_panic;
use super::{Declared, Node};
use crate::remote::NodeError;

#[doc(hidden)]
impl Node {
    /// Publishes an empty message under `key` to the other nodes. This never blocks, and the hint may be dropped.
    pub fn hint(&self, key: &str) {
        let (Ok(key), Some(permit)) = (self.absolute(key), self.core().hints.try_acquire(0)) else { return };
        self.core().housekeeping.push(move |session| {
            let put = session.put(key, "").congestion_control(CongestionControl::Drop);
            let _ = put.allowed_destination(Locality::Remote).wait();
            drop(permit);
        });
    }

    /// Calls `handler` whenever another node publishes a hint under `key`. The handler must not block.
    pub fn on_hint(&self, key: &str, handler: impl Fn() + Send + Sync + 'static) -> Result<Declared, NodeError> {
        let (key, handler) = (self.absolute(key)?, Arc::new(handler));
        let weak = Arc::downgrade(&handler);
        self.declare(handler, move |session| {
            let subscriber = session.declare_subscriber(key).allowed_origin(Locality::Remote);
            subscriber.callback(move |_| weak.upgrade().into_iter().for_each(|handler| ignore_panic(&*handler))).wait()
        })
    }

    /// Tells other nodes that `key` is present, with a liveliness token, until the result is dropped.
    pub fn announce(&self, key: &str) -> Result<Declared, NodeError> {
        let key = self.absolute(key)?;
        self.declare((), move |session| session.liveliness().declare_token(key).wait())
    }

    /// Calls `handler` whenever a key that matches `prefix/*` is announced or withdrawn, with the key's last segment
    /// and whether it is present now. Keys that are announced already are reported too, and so are this node's own. The
    /// handler must not block.
    pub fn on_presence(
        &self,
        prefix: &str,
        handler: impl Fn(&str, bool) + Send + Sync + 'static,
    ) -> Result<Declared, NodeError> {
        let (tokens, handler) = (self.absolute(prefix)? + "/*", Arc::new(handler));
        let weak = Arc::downgrade(&handler);
        self.declare(handler, move |session| {
            let liveliness = session.liveliness();
            let subscriber = liveliness.declare_subscriber(tokens).history(true).callback(move |token| {
                let key = token.key_expr().as_str();
                if let (Some(handler), Some((_, last)), false) =
                    (weak.upgrade(), key.rsplit_once('/'), key.contains('*'))
                {
                    ignore_panic(|| handler(last, token.kind() == SampleKind::Put));
                }
            });
            subscriber.wait()
        })
    }
}
