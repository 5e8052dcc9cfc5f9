//! Which rows a projection has changed lately, kept in memory by the node that runs it.
//!
//! Only the rows' keys are kept. A live view reads those rows from the store, and reads all its rows again if it has
//! missed some changes.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::Position;
use crate::store::leases::NodeId;

/// How many changes are kept. The oldest is dropped for each further one.
const KEPT: usize = 4_096;

/// How far a live view has followed one node's changes. Its fields, and those of [`Changes`], are part of the wire
/// format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChangeCursor {
    node: i64,
    count: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Changes {
    #[serde(rename = "mark")]
    pub(crate) cursor: ChangeCursor,
    /// Each key with the event that changed its row, oldest first. `None` if any row may have changed.
    pub(crate) rows: Option<Vec<(ByteBuf, Position)>>,
}

pub(crate) struct RecentChanges {
    end: ChangeCursor,
    rows: VecDeque<(Vec<u8>, Position)>,
}

impl RecentChanges {
    pub(crate) fn new(node: NodeId) -> Self {
        Self { end: ChangeCursor { node: node.0, count: 0 }, rows: VecDeque::new() }
    }

    pub(super) fn push(&mut self, key: Vec<u8>, cause: Position) {
        if self.rows.len() == KEPT {
            self.rows.pop_front();
        }
        self.rows.push_back((key, cause));
        self.end.count += 1;
    }

    /// Notes that rows may have changed without this node seeing which, so that live views read all their rows again.
    pub(super) fn lose_track(&mut self) {
        self.rows.clear();
        self.end.count += 1;
    }

    pub(super) fn has_news_since(&self, cursor: Option<ChangeCursor>) -> bool {
        cursor != Some(self.end)
    }

    pub(super) fn since(&self, cursor: Option<ChangeCursor>) -> Changes {
        let behind = cursor
            .filter(|cursor| cursor.node == self.end.node)
            .and_then(|cursor| self.end.count.checked_sub(cursor.count));
        let seen = behind.and_then(|behind| self.rows.len().checked_sub(behind.try_into().ok()?));
        let rows = seen.map(|seen| self.rows.range(seen..).map(|(key, cause)| (key.clone().into(), *cause)).collect());
        Changes { cursor: self.end, rows }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_follower_gets_every_change_or_learns_that_it_has_missed_some() {
        let mut recent = RecentChanges::new(NodeId(1));
        let start = Some(recent.since(None).cursor);
        (0..KEPT).for_each(|number| recent.push(vec![1], Position::new(number as u64)));
        let all = recent.since(start);
        assert_eq!(all.rows.map(|rows| rows.len()), Some(KEPT));

        recent.push(vec![2], Position::ZERO);
        assert_eq!(recent.since(start).rows, None);
        assert_eq!(recent.since(Some(all.cursor)).rows, Some(vec![(vec![2].into(), Position::ZERO)]));
        assert_eq!(recent.since(Some(ChangeCursor { node: 2, ..all.cursor })).rows, None);

        let end = Some(recent.end);
        assert!(!recent.has_news_since(end));
        recent.lose_track();
        assert!(recent.has_news_since(end) && recent.since(end).rows.is_none());
    }
}
