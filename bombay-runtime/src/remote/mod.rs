//! Actors in other processes, over Zenoh.
//!
//! A [`Node`] is this process's place on a [`Network`].

mod error;
mod network;
mod transport;

pub use error::Error;
pub use network::Network;
pub use transport::Node;
#[doc(hidden)]
pub use transport::{CallError, Declared, Incoming};
