//! The actor runtime of Bombay. Use it through the `bombay` crate.
//!
//! An [`Actor`] owns its state and takes messages of one enum from a bounded mailbox. A message that the mailbox
//! accepts is either handled or becomes a dead letter. A message that it refuses is returned to the sender in the
//! error.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(any(feature = "std", all(feature = "single-thread", not(target_os = "none"))))]
extern crate std;

mod actor;
#[cfg(feature = "cbor")]
mod cbor;
#[cfg(all(test, feature = "multi-thread"))]
mod dummy;
mod entity;
mod layout;
mod limit;
mod mailbox;
mod message;
mod observe;
#[doc(hidden)]
pub mod platform;
mod pool;
mod reason;
mod recipient;
mod reference;
mod registry;
#[cfg(feature = "zenoh")]
pub mod remote;
mod reply;
mod send;
mod signal;
mod supervision;
mod topic;
mod wakeups;

pub use actor::{Actor, Context, Job, SpawnOptions, spawn, spawn_with};
pub use entity::{Directory, Entities, EntityId, EntityOptions, Generation};
pub use limit::LimitReached;
pub use message::{Msg, VariantLayout};
#[doc(inline)]
pub use platform::{BoxError, MaybeSend, MaybeSync, Shared, run, sleep};
pub use pool::Pool;
pub use reason::{ActorId, Exit, Fault, StopReason};
pub use recipient::Recipient;
pub use reference::{ActorRef, WeakRef};
pub use registry::{RegisterError, Registry};
pub use reply::{Answer, NoReply, Reply};
pub use send::{Ask, AskError, SendError, SendErrorKind, Tell};
pub use supervision::{GaveUp, Restart, Supervision, Supervisor};
pub use topic::Topic;

/// What generated code calls. Nothing here is stable.
#[doc(hidden)]
pub mod __private {
    /// The CBOR encoding that remote messages and stored values share.
    #[cfg(feature = "cbor")]
    pub mod cbor {
        pub use crate::cbor::*;
    }

    /// Support for `#[derive(Msg)]`.
    pub mod msg {
        pub use crate::layout::*;
        pub use crate::message::{Msg, VariantLayout};
        pub use static_assertions::const_assert;

        pub use crate::__bombay_with_remote as with_remote;

        /// Support for `#[msg(remote)]`.
        #[cfg(feature = "zenoh")]
        pub mod remote {
            pub use crate::remote::derived::*;
        }
    }
}

/// Emits the code that `#[msg(remote)]` generates. Without the feature `zenoh` this macro emits nothing, so the same
/// enum compiles with or without that feature.
#[cfg(feature = "zenoh")]
#[doc(hidden)]
#[macro_export]
macro_rules! __bombay_with_remote {
    ($($items:tt)*) => { $($items)* };
}

/// Discards the code that `#[msg(remote)]` generates, so that the same enum compiles without the feature `zenoh`.
#[cfg(not(feature = "zenoh"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __bombay_with_remote {
    ($($items:tt)*) => {};
}
