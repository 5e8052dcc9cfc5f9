//! What passes between services: events, copies of rows, and commands.
//!
//! | to | one service | the other |
//! |---|---|---|
//! | tell of events | implements [`Publishes`], and lists a [`Published`] type in `outbox(..)` | implements [`Accepts`], and lists it in `inbox(..)` |
//! | share rows | lists an [`#[offer]`](macro@crate::offer) in `offers(..)` | lists a [`#[mirror]`](macro@crate::mirror) in `mirrors(..)` |
//! | send commands | lists a [`#[remote_target]`](macro@crate::remote_target) in `remotes(..)` | lists the commands in `takes(..)` |
//!
//! The lists are those of [`#[command_bus]`](macro@crate::command_bus). `Options::integration`, which needs the feature
//! `zenoh`, connects each bus to the network.

pub(crate) mod commands;
mod envelope;
pub(super) mod events;
pub(crate) mod key_sample;
pub(crate) mod link;
pub(crate) mod mirrors;
pub(crate) mod network;
pub(super) mod serve;
#[cfg(feature = "zenoh")]
mod zenoh;

pub use self::commands::RemoteTarget;
pub use self::commands::scopes::{DeclareScopes, DeclaredScope};
pub use self::events::accept::{Accepts, Commands, Inbound, Inbox, InboxError};
pub use self::events::publish::{Outbox, Published, Publishes};
pub use self::mirrors::{Mirror, Offer};
