//! What is stored with every event about when and why it happened.

use alloc::string::String;
use core::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::order::Position;
use super::time::Timestamp;

/// Tells a repeated command from a new one, among the commands to one target.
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

/// The links from one record to what brought it about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lineage {
    #[serde(rename = "c")]
    pub(crate) correlation: u128,
    #[serde(rename = "b", default, skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<Position>,
    /// Links since the first command, or since the last deadline or scheduled tick.
    #[serde(rename = "d")]
    pub(crate) depth: u32,
    /// The first caller's trace, if it had one.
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

    /// The hybrid logical clock, in NTP's 64-bit layout counted from 1970. Unlike
    /// [`time`](Self::time) it never goes back, and an effect's is above its cause's.
    pub fn hlc(&self) -> u64 {
        self.hlc
    }

    /// The same for everything that one command from outside brought about.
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

    /// The id of that command.
    pub fn command_id(&self) -> Option<&CommandId> {
        self.command_id.as_ref()
    }

    /// On whose behalf that command was sent.
    pub fn principal(&self) -> Option<&str> {
        self.principal.as_deref()
    }
}
