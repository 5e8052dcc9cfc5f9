//! Events between services: an outbox in the one that publishes, and an inbox in each that accepts.
//!
//! A [`Published`] type is the contract between the services. The producer's bus implements [`Publishes`] and lists the
//! type in `#[command_bus(outbox(..))]`. The receiver's bus implements [`Accepts`] and lists the type in
//! `#[command_bus(inbox(..))]`. [`Options::integration`](crate::Options::integration) connects each bus to the network.
//!
//! An event leaves only once it is durable, and is sent until the receiver has stored its effect or its dead letter.
//! The events of one aggregate instance take effect in order, and once.

mod accept;
mod frame;
pub(super) mod inbox;
pub(super) mod network;
pub(super) mod outbox;
mod publish;
mod receive;
pub(super) mod serve;

pub use self::accept::{Accepts, Commands, Inbound, Inbox, InboxError};
pub use self::publish::{Outbox, Published, Publishes};
