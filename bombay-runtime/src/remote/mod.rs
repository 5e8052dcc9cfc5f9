//! Actors in other processes, over Zenoh.
//!
//! A [`Node`] is this process's place on a [`Network`]. [`Node::serve`] offers an actor under a name, and
//! [`Node::actor`] gives the address to tell and ask it from any node. Its enum is marked `#[msg(remote)]`.

mod actor;
mod error;
mod network;
mod transport;

pub(crate) use actor::derived;
pub use actor::{Ended, Rejection, RemoteError, RemoteMsg, RemoteRef, Served};
pub use error::NodeError;
pub use network::Network;
pub use transport::Node;
#[doc(hidden)]
pub use transport::{CallError, Declared, Incoming};
