//! Commands between services.
//!
//! To its sender, a target in another service is an effect, with an effect's retries, time limits and stored answer.
//! The receiver runs each command under an id that it makes from the sender's, so a repeat gets the first answer.

pub(crate) mod scopes;
pub(crate) mod send;
pub(crate) mod take;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::envelope::Trace;
use super::key_sample::KeySample;
use crate::bus::answer::StoredRefusal;
use crate::domain::tenant::Tenant;
use crate::{Reason, Target};

/// An aggregate or effect of another service. [`#[remote_target]`](macro@crate::remote_target) implements it.
///
/// See [`#[remote_target]`](macro@crate::remote_target) for an example.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a target in another service",
    note = "put `#[bombay::remote_target(..)]` on it or, if its handlers are here, list it in `effects(..)`"
)]
pub trait RemoteTarget: Target {
    /// The name of the other service.
    const SERVICE: &'static str;
    /// The target's stored name there.
    const TARGET: &'static str;
}

/// A command on its way. Its fields, and the variants of [`Verdict`], are the wire format.
#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    /// If this is absent, the receiver finds the target by the command's name.
    pub(super) target: Option<String>,
    pub(super) id: ByteBuf,
    #[serde(default)]
    pub(super) id_sample: KeySample,
    pub(super) command: String,
    pub(super) body: ByteBuf,
    /// The same for each attempt at one command, and for no other command of the sender to this target and id.
    pub(super) key: String,
    #[serde(default, skip_serializing_if = "Tenant::is_default")]
    pub(super) tenant: Tenant,
    pub(super) hlc: u64,
    pub(super) trace: Option<Trace>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    /// It holds what an effect has returned, and is otherwise empty.
    Accepted(ByteBuf),
    Refused(Reason<StoredRefusal>),
}
