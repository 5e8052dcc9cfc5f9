//! One command on its way, in the form that is the same whoever sent it.

use std::any::TypeId;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bombay_runtime::platform::Shared;

use super::stream::{Kind, StreamId};
use crate::domain::codec;
use crate::domain::metadata::Lineage;
use crate::{CommandId, Stored};

/// What the bus knows of one type of command.
#[derive(Clone, Copy)]
pub(crate) struct Signature {
    pub(crate) kind: Kind,
    pub(crate) target: &'static str,
    pub(crate) command: &'static str,
    pub(crate) was: &'static [&'static str],
    pub(crate) type_id: TypeId,
    /// A fingerprint of the shape of the command's type.
    pub(crate) shape: u32,
    pub(crate) id_text: fn(&[u8]) -> String,
    #[cfg_attr(not(any(feature = "cluster", feature = "simulation")), expect(dead_code))]
    pub(crate) is_id: fn(&[u8]) -> bool,
}

impl Signature {
    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.command == name || self.was.contains(&name)
    }
}

/// Who sent a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The application, through `ask` or `tell`.
    Caller,
    /// The saga or pure reactor with this stored name. It is empty for one that only another node has.
    Saga(&'static str),
    /// A schedule whose time came.
    Schedule,
    /// The inbox, for an integration event from another service.
    Inbox,
}

/// A command as an interceptor sees it.
#[derive(Clone)]
pub struct Call(pub(crate) Shared<Details>);

pub(crate) struct Details {
    pub(crate) signature: Signature,
    pub(crate) stream: StreamId,
    pub(crate) payload: Vec<u8>,
    pub(crate) id: CommandId,
    pub(crate) origin: Origin,
    pub(crate) principal: Option<String>,
    pub(crate) lineage: Lineage,
    /// The logical clock of its cause.
    pub(crate) after_hlc: u64,
    /// The id was just generated and no handler has seen it, so it cannot have been claimed.
    pub(crate) unclaimed: AtomicBool,
    /// It has its place in its target's order.
    pub(crate) admitted: AtomicBool,
}

impl Call {
    /// The stored name of the aggregate, or other target, that it is sent to.
    pub fn target(&self) -> &'static str {
        self.0.signature.target
    }

    /// The id of the instance that it is sent to, as text.
    pub fn target_id(&self) -> String {
        (self.0.signature.id_text)(self.target_id_bytes())
    }

    /// The command's stored name.
    pub fn name(&self) -> &'static str {
        self.0.signature.command
    }

    /// A copy of the command, if it is a `C`.
    pub fn command<C: Stored>(&self) -> Option<C> {
        (self.0.signature.type_id == TypeId::of::<C>()).then(|| codec::decode(&self.0.payload).ok())?
    }

    /// The command's id.
    pub fn id(&self) -> &CommandId {
        &self.0.id
    }

    /// Who sent it.
    pub fn origin(&self) -> Origin {
        self.0.origin
    }

    /// On whose behalf it was sent. A saga's commands have no principal.
    pub fn principal(&self) -> Option<&str> {
        self.0.principal.as_deref()
    }

    pub(crate) fn target_id_bytes(&self) -> &[u8] {
        &self.0.stream[self.target().len() + 2..]
    }

    pub(crate) fn admit(&self) {
        self.0.admitted.store(true, Relaxed);
    }

    pub(crate) fn is_admitted(&self) -> bool {
        self.0.admitted.load(Relaxed)
    }
}
