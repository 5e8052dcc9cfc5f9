//! Which rows a projection has changed lately, and whether they are complete. The node that runs it keeps that in
//! memory.
//!
//! Only the rows' keys and index entries are kept. A live view reads those rows from the store, and reads all its rows
//! again if it has missed some changes.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::Position;
use crate::domain::index::definition::IndexId;
use crate::domain::tenant::Tenant;
use crate::store::leases::NodeId;

/// How many changes are kept. The oldest is dropped for each further one.
const KEPT: usize = 4_096;
/// The oldest changes are also dropped while the index entries of all take more than this.
const KEPT_ENTRY_BYTES: usize = 2 << 20;

/// With more tenants than this in a state of their own, all count as being in the worst of those.
const MAX_TENANT_STATES: usize = 1_024;

/// Whether a projection's rows are complete and up to date.
///
/// See [`View::state`](crate::View::state) for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ViewState {
    /// The projection has reached the end of the log, and follows it. [`View::lag`](crate::View::lag) says how closely.
    Current,
    /// Rows may be missing or old: the projection has yet to reach the end of the log, or an index is being built.
    Building,
    /// Some events wait behind a dead letter, or the projection has stopped.
    Stalled,
}

/// The state of a projection's rows for every tenant.
#[derive(Default)]
pub(crate) struct States {
    /// What holds for all. It is `None` until the node has read the checkpoint.
    pub(super) shared: Option<ViewState>,
    /// The tenants for which it is worse.
    pub(super) own: Vec<(Tenant, ViewState)>,
}

impl States {
    pub(super) fn all(state: ViewState) -> Self {
        Self { shared: Some(state), own: Vec::new() }
    }

    /// The same states, but none better than `best`.
    #[cfg(feature = "multi-thread")]
    pub(crate) fn at_best(self, best: ViewState) -> Self {
        self.shared.map_or_else(Self::default, |shared| Self::new(shared.max(best), self.own.into_iter()))
    }

    #[cfg(feature = "multi-thread")]
    pub(crate) fn is_known(&self) -> bool {
        self.shared.is_some()
    }

    pub(super) fn new(shared: ViewState, own: impl Iterator<Item = (Tenant, ViewState)>) -> Self {
        let own: Vec<_> = own.filter(|(_, state)| *state > shared).collect();
        match own.iter().map(|(_, state)| *state).max().filter(|_| own.len() > MAX_TENANT_STATES) {
            Some(worst) => Self::all(worst),
            None => Self { shared: Some(shared), own },
        }
    }
}

/// How a projection stands in the partitions of one node. The fields are part of the wire format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Standing {
    /// The state of the rows, without regard to indexes. It is `None` until the node has read the checkpoint.
    pub(crate) state: Option<ViewState>,
    /// The indexes that agree with the rows.
    pub(crate) built: Vec<IndexId>,
    /// The tenants whose rows are in a worse state than `state`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) tenants: Vec<(Tenant, ViewState)>,
}

/// A node of the first release does not tell how it stands.
impl Default for Standing {
    fn default() -> Self {
        Self::in_state(ViewState::Current, Vec::new())
    }
}

impl Standing {
    pub(crate) const UNKNOWN: Self = Self { state: None, built: Vec::new(), tenants: Vec::new() };

    pub(crate) fn in_state(state: ViewState, built: Vec<IndexId>) -> Self {
        Self { state: Some(state), built, tenants: Vec::new() }
    }

    /// How the projection stands for one tenant.
    pub(crate) fn of(&self, tenant: &Tenant) -> Self {
        let own = self.tenants.iter().find(|(named, _)| named == tenant).map(|(_, state)| *state);
        Self { state: own.or(self.state), built: self.built.clone(), tenants: Vec::new() }
    }

    /// How two parts of a projection stand together, for one tenant.
    #[cfg(feature = "service")]
    pub(crate) fn merge(mut self, other: &Self) -> Self {
        self.built.retain(|id| other.built.contains(id));
        Self { state: self.state.zip(other.state).map(|(own, other)| own.max(other)), ..self }
    }

    pub(crate) fn has_built(&self, index: IndexId) -> bool {
        index == IndexId::ROWS || self.built.contains(&index)
    }

    /// The state for someone who reads through `indexes`.
    pub(crate) fn state_with(&self, indexes: &[IndexId]) -> ViewState {
        let is_built = indexes.iter().all(|index| self.has_built(*index));
        self.state.unwrap_or(ViewState::Building).max(if is_built { ViewState::Current } else { ViewState::Building })
    }

    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// How far a live view has followed one node's changes. Its fields, and those of [`Changes`], are part of the wire
/// format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChangeCursor {
    node: i64,
    count: u64,
}

#[cfg(feature = "multi-thread")]
impl ChangeCursor {
    pub(crate) fn is_of_same_node(self, other: Self) -> bool {
        self.node == other.node
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Changes {
    #[serde(rename = "mark")]
    pub(crate) cursor: ChangeCursor,
    /// Each key with the event that changed its row, oldest first. `None` if any row may have changed.
    pub(crate) rows: Option<Vec<(ByteBuf, Position)>>,
    /// For each of `rows`, its tenant. It is empty if all are the default tenant's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) tenants: Vec<Tenant>,
    /// For each of `rows`, its index entries from before and after the change. It is empty if none has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) entries: Vec<Vec<ByteBuf>>,
    #[serde(default, skip_serializing_if = "Standing::is_default")]
    pub(crate) standing: Standing,
}

pub(crate) struct RecentChanges {
    end: ChangeCursor,
    /// One item for each step of `end`. A `None` stands for a change of `standing`.
    rows: VecDeque<Option<Change>>,
    entry_bytes: usize,
    pub(super) standing: Standing,
}

struct Change {
    tenant: Tenant,
    key: Vec<u8>,
    cause: Position,
    entries: Vec<Vec<u8>>,
}

impl Change {
    fn entry_bytes(&self) -> usize {
        self.entries.iter().map(|entry| size_of::<Vec<u8>>() + entry.len()).sum()
    }
}

impl RecentChanges {
    pub(crate) fn new(node: NodeId) -> Self {
        let end = ChangeCursor { node: node.0, count: 0 };
        Self { end, rows: VecDeque::new(), entry_bytes: 0, standing: Standing::UNKNOWN }
    }

    pub(super) fn push(&mut self, (tenant, key): (Tenant, Vec<u8>), cause: Position, entries: Vec<Vec<u8>>) {
        let change = Change { tenant, key, cause, entries };
        self.entry_bytes += change.entry_bytes();
        self.step(Some(change));
    }

    fn step(&mut self, change: Option<Change>) {
        self.rows.push_back(change);
        while self.rows.len() > KEPT || self.entry_bytes > KEPT_ENTRY_BYTES {
            self.entry_bytes -= self.rows.pop_front().flatten().map_or(0, |oldest| oldest.entry_bytes());
        }
        self.end.count += 1;
    }

    /// Returns whether the standing is another than before. That is news to a live view too.
    pub(super) fn set_standing(&mut self, standing: Standing) -> bool {
        let is_news = self.standing != standing;
        if is_news {
            self.standing = standing;
            self.step(None);
        }
        is_news
    }

    /// Notes that rows may have changed without this node seeing which, so that live views read all their rows again.
    pub(super) fn lose_track(&mut self) {
        self.rows.clear();
        (self.entry_bytes, self.end.count) = (0, self.end.count + 1);
    }

    pub(super) fn has_news_since(&self, cursor: Option<ChangeCursor>) -> bool {
        cursor != Some(self.end)
    }

    pub(super) fn since(&self, cursor: Option<ChangeCursor>) -> Changes {
        let behind = cursor
            .filter(|cursor| cursor.node == self.end.node)
            .and_then(|cursor| self.end.count.checked_sub(cursor.count));
        let seen = behind.and_then(|behind| self.rows.len().checked_sub(behind.try_into().ok()?));
        let changes = seen.map(|seen| self.rows.range(seen..).flatten());
        let entries = changes.clone().filter(|_| self.entry_bytes > 0).into_iter().flatten();
        let tenants = changes.clone().into_iter().flatten().map(|change| &change.tenant);
        Changes {
            cursor: self.end,
            tenants: if tenants.clone().all(Tenant::is_default) { Vec::new() } else { tenants.cloned().collect() },
            entries: entries.map(|change| change.entries.iter().cloned().map(ByteBuf::from).collect()).collect(),
            rows: changes.map(|changes| changes.map(|change| (change.key.clone().into(), change.cause)).collect()),
            standing: self.standing.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_follower_gets_every_change_or_learns_that_it_has_missed_some() {
        let mut recent = RecentChanges::new(NodeId(1));
        let start = Some(recent.since(None).cursor);
        (0..KEPT).for_each(|number| recent.push((Tenant::DEFAULT, vec![1]), Position::new(number as u64), Vec::new()));
        let all = recent.since(start);
        assert_eq!(all.rows.map(|rows| rows.len()), Some(KEPT));

        recent.push((Tenant::DEFAULT, vec![2]), Position::ZERO, Vec::new());
        assert_eq!(recent.since(start).rows, None);
        assert_eq!(recent.since(Some(all.cursor)).rows, Some(vec![(vec![2].into(), Position::ZERO)]));
        assert_eq!(recent.since(Some(ChangeCursor { node: 2, ..all.cursor })).rows, None);

        let end = Some(recent.end);
        assert!(!recent.has_news_since(end));
        recent.lose_track();
        assert!(recent.has_news_since(end) && recent.since(end).rows.is_none());
    }
}
