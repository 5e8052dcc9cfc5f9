//! What is stored with every event about when and why it happened.

use alloc::string::String;
use core::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::order::Position;
use super::time::Timestamp;

/// A command's idempotency key. A command with the same id as an earlier one to the same target is a repeat.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CommandId(String);

impl CommandId {
    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for CommandId {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for CommandId {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl Display for CommandId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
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
}

/// When and why an event happened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    pub(crate) time: Timestamp,
    pub(crate) hlc: u64,
    pub(crate) lineage: Lineage,
    pub(crate) command: Option<String>,
    pub(crate) command_id: Option<CommandId>,
    pub(crate) principal: Option<String>,
}

impl Metadata {
    /// What the bus's clock showed when the event was decided.
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// The hybrid logical clock, in NTP's 64-bit layout counted from 1970. Unlike [`time`](Self::time) it never goes
    /// back, and it is always higher than that of the event's cause.
    pub fn hlc(&self) -> u64 {
        self.hlc
    }

    /// An id shared by all events that follow, directly or not, from one command from outside.
    pub fn correlation_id(&self) -> u128 {
        self.lineage.correlation
    }

    /// The record that led to this one; `None` where a command came from outside.
    pub fn cause(&self) -> Option<Position> {
        self.lineage.cause
    }

    /// The OpenTelemetry trace id: the first caller's, or else the correlation id.
    pub fn trace_id(&self) -> u128 {
        self.lineage.trace.unwrap_or(self.lineage.correlation)
    }

    /// The OpenTelemetry span id of the first caller, or else a random one.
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

    /// On whose behalf the command was sent, if on anyone's.
    pub fn principal(&self) -> Option<&str> {
        self.principal.as_deref()
    }
}
