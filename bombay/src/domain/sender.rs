//! Who has sent a command, and when.

use alloc::collections::BTreeMap;
use alloc::string::String;

use super::metadata::Metadata;
use super::time::Timestamp;

/// Named strings about a principal, such as a role or a branch.
pub(crate) type Facts = BTreeMap<String, String>;

/// Who has sent a command, and when. A handler, a gate or a policy gets it by taking `sender: &Sender` last.
///
/// In a service it comes from the request's credentials and the bus's clock, and never from the command's content.
#[derive(Clone, Copy, Debug)]
pub struct Sender<'a> {
    pub(crate) principal: Option<&'a str>,
    pub(crate) facts: Option<&'a Facts>,
    pub(crate) time: Timestamp,
    pub(crate) is_imported: bool,
}

impl<'a> Sender<'a> {
    /// The sender of a command that is passed straight to `nexus::Handle`, which knows of no sender or clock.
    pub(crate) const UNKNOWN: Self =
        Self { principal: None, facts: None, time: Timestamp::UNIX_EPOCH, is_imported: false };

    /// The sender of the command whose events get `metadata`.
    pub(crate) fn of(metadata: &'a Metadata, facts: Option<&'a Facts>) -> Self {
        Self { principal: metadata.principal(), facts, time: metadata.time, is_imported: metadata.is_imported() }
    }

    /// On whose behalf the command was sent. The commands of sagas, workflows and schedules have no principal.
    pub fn principal(&self) -> Option<&'a str> {
        self.principal
    }

    /// The principal's fact with this name. Facts are not stored with the events.
    pub fn fact(&self, name: &str) -> Option<&'a str> {
        self.facts?.get(name).map(String::as_str)
    }

    /// The time that the command's events get: the bus's clock or, for imported history, the time that was given.
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// Whether the command is history that a replay or a backfill brings in, or follows from such history.
    pub fn is_imported(&self) -> bool {
        self.is_imported
    }
}
