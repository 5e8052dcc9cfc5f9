//! Who has sent a command, and when.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;

use super::metadata::Metadata;
use super::time::Timestamp;

/// Named strings about a principal, such as a role or a branch.
pub(crate) type Facts = BTreeMap<String, String>;

/// Each item of a fact that is a list is a fact of its own, whose name is the list's, this mark and the item.
pub(crate) const ITEM_MARK: char = '\0';

pub(crate) fn item(list: &str, item: &str) -> (String, String) {
    (format!("{list}{ITEM_MARK}{item}"), String::new())
}

/// The value of the fact `name`, or its items if it is a list.
pub(crate) fn values<'a>(facts: Option<&'a Facts>, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let (start, _) = item(name, "");
    let items = facts.map(|facts| facts.range(start.clone()..)).into_iter().flatten();
    let single = facts.and_then(|facts| facts.get(name)).map(String::as_str);
    single.into_iter().chain(items.map_while(move |(name, _)| name.strip_prefix(&start)))
}

/// Who has sent a command, and when. A handler, a gate or a policy gets it by taking `sender: &Sender` last.
///
/// In a service it comes from the request's credentials and the bus's clock, and never from the command's content.
///
/// ```
/// # struct StaffOnly;
/// // In the aggregate's block, a method like this is marked `#[gate(Shelve)]`.
/// fn may_shelve(sender: &bombay::Sender) -> Result<(), StaffOnly> {
///     if sender.facts("role").any(|role| role == "staff") { Ok(()) } else { Err(StaffOnly) }
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Sender<'a> {
    pub(crate) principal: Option<&'a str>,
    pub(crate) tenant: Option<&'a str>,
    pub(crate) facts: Option<&'a Facts>,
    pub(crate) time: Timestamp,
    pub(crate) is_imported: bool,
}

impl<'a> Sender<'a> {
    /// The sender of a command that is passed straight to `nexus::Handle`, which knows of no sender or clock.
    pub(crate) const UNKNOWN: Self =
        Self { principal: None, tenant: None, facts: None, time: Timestamp::UNIX_EPOCH, is_imported: false };

    /// The sender of the command whose events get `metadata`.
    pub(crate) fn of(metadata: &'a Metadata, facts: Option<&'a Facts>) -> Self {
        let (principal, tenant) = (metadata.principal(), metadata.tenant());
        Self { principal, tenant, facts, time: metadata.time, is_imported: metadata.is_imported() }
    }

    /// On whose behalf the command was sent. The commands of sagas, workflows and schedules have no principal.
    pub fn principal(&self) -> Option<&'a str> {
        self.principal
    }

    /// The name of the tenant that the command was sent in, unless that is the default one.
    pub fn tenant(&self) -> Option<&'a str> {
        self.tenant
    }

    /// The principal's fact with this name. Facts are not stored with the events.
    pub fn fact(&self, name: &str) -> Option<&'a str> {
        self.facts?.get(name).map(String::as_str)
    }

    /// All values of the principal's fact with this name: the items of a list, or the one value that
    /// [`fact`](Self::fact) gives.
    pub fn facts(&self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        values(self.facts, name)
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
