//! Actors in other processes, over Zenoh.
//!
//! A [`Node`] connects this process to a [`Network`]. [`Node::serve`] offers an actor under a name, and [`Node::actor`]
//! returns a reference through which any node can tell and ask that actor. The actor's message enum must be marked
//! `#[msg(remote)]`.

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
