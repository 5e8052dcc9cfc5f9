//! What is stored with every event about when and why it happened.

use alloc::string::String;
use core::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::order::Position;
use super::tenant::Tenant;
use super::time::Timestamp;

/// A command's idempotency key. A command with the same id and target as an earlier command is a repeat: it gets the
/// earlier command's answer, and does not take effect again.
///
/// See [`Request`](crate::Request) for an example of a repeat.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CommandId(IdParts);

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
struct IdParts {
    text: String,
    #[serde(skip)]
    tenant: Tenant,
}

impl CommandId {
    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// In the key that an effect's handler is given: the tenant that the command is for, unless that is the default
    /// one.
    pub fn tenant(&self) -> Option<&str> {
        self.0.tenant.name()
    }

    /// The key for an effect's handler. Callers of two tenants may choose the same id, and an outside system must not
    /// take one for a repeat of the other, so an id that `is_chosen` gets its tenant's name in front.
    pub(crate) fn for_effect(&self, tenant: &Tenant, is_chosen: bool) -> Self {
        let qualified =
            tenant.name().filter(|_| is_chosen).map(|name| alloc::format!("{}:{name}:{}", name.len(), self.0.text));
        Self(IdParts { text: qualified.unwrap_or_else(|| self.0.text.clone()), tenant: tenant.clone() })
    }
}

impl fmt::Debug for CommandId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CommandId").field(&self.0.text).finish()
    }
}

impl From<String> for CommandId {
    fn from(text: String) -> Self {
        Self(IdParts { text, tenant: Tenant::DEFAULT })
    }
}

impl From<&str> for CommandId {
    fn from(text: &str) -> Self {
        String::from(text).into()
    }
}

impl Display for CommandId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.text.fmt(f)
    }
}

/// What caused a record, and which trace it belongs to. The one-letter names are the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lineage {
    #[serde(rename = "c")]
    pub(crate) correlation: u128,
    #[serde(rename = "b", default, skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<Position>,
    /// The length of the chain of causes since the first command, or since the last deadline or scheduled tick.
    #[serde(rename = "d")]
    pub(crate) depth: u32,
    /// The trace id of the caller that started the chain, if it had one.
    #[serde(rename = "t", default, skip_serializing_if = "Option::is_none")]
    pub(crate) trace: Option<u128>,
    #[serde(rename = "s")]
    pub(crate) span: u64,
    /// Set for a record that is imported history, or follows from such a record.
    #[serde(rename = "i", default, skip_serializing_if = "Option::is_none")]
    pub(crate) import: Option<ImportKind>,
}

/// How history is brought into a store. The variants are the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ImportKind {
    Replay,
    Backfill,
}

/// When and why an event happened.
///
/// ```
/// # use book::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// # let library = Library::open(bombay::Store::memory()).await?;
/// library.ask(&Barcode(7), Shelve).id("delivery 12").principal("desk 2").await?;
/// let metadata = &library.history::<Book>(&Barcode(7)).await?[0].metadata;
/// assert_eq!((metadata.command(), metadata.principal()), (Some("Shelve"), Some("desk 2")));
/// assert_eq!(metadata.command_id(), Some(&"delivery 12".into()));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    pub(crate) time: Timestamp,
    pub(crate) hlc: u64,
    pub(crate) lineage: Lineage,
    pub(crate) command: Option<String>,
    pub(crate) command_id: Option<CommandId>,
    pub(crate) principal: Option<String>,
    /// The index of the event's command within its transaction, if it was in one.
    pub(crate) part: Option<u8>,
    /// The position that the record was first stored at, if its tenant has been moved since.
    pub(crate) first_position: Option<Position>,
    /// It is not stored here, but follows from the record's stream.
    pub(crate) tenant: Tenant,
}

impl Metadata {
    /// What the bus's clock showed when the event was decided or, for imported history, the time that was given.
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// The name of the event's tenant, unless that is the default one.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.name()
    }

    /// Whether the event is history that a replay or a backfill has brought in, or follows from such history.
    pub fn is_imported(&self) -> bool {
        self.lineage.import.is_some()
    }

    /// Whether the event was committed in the same transaction as the `earlier` one.
    pub(crate) fn shares_transaction_with(&self, earlier: &Self) -> bool {
        earlier.part.is_some()
            && self.part >= earlier.part
            && (self.lineage.correlation, &self.command_id) == (earlier.lineage.correlation, &earlier.command_id)
    }

    pub(crate) fn is_backfilled(&self) -> bool {
        self.lineage.import == Some(ImportKind::Backfill)
    }

    /// The event's stamp from the hybrid logical clock. The high 32 bits are seconds since 1970, and the low 32 bits
    /// are a fraction of a second, as in NTP. Unlike [`time`](Self::time), this clock never goes back, and an event's
    /// stamp is always higher than the stamp of its cause.
    pub fn hlc(&self) -> u64 {
        self.hlc
    }

    /// An id shared by all events that follow, directly or through sagas, from the same command of an outside caller.
    pub fn correlation_id(&self) -> u128 {
        self.lineage.correlation
    }

    /// The position in the log of the record that led to this event. It is `None` if the event's command came from an
    /// outside caller.
    pub fn cause(&self) -> Option<Position> {
        self.lineage.cause
    }

    /// The OpenTelemetry trace id of the caller whose command began this event's chain of causes. If that caller had no
    /// trace, this is the correlation id.
    pub fn trace_id(&self) -> u128 {
        self.lineage.trace.unwrap_or(self.lineage.correlation)
    }

    /// The OpenTelemetry span id of the caller whose command began this event's chain of causes. If that caller had no
    /// trace, this is a random id.
    pub fn span_id(&self) -> u64 {
        self.lineage.span
    }

    /// The stored name of the command that was being handled, if any.
    pub fn command(&self) -> Option<&str> {
        self.command.as_deref()
    }

    /// The id of the command that was being handled, if any.
    pub fn command_id(&self) -> Option<&CommandId> {
        self.command_id.as_ref()
    }

    /// The id of the user or service on whose behalf the command was sent, if the sender named one.
    pub fn principal(&self) -> Option<&str> {
        self.principal.as_deref()
    }
}
