//! Which rows a projection has changed lately, kept in memory by the node that runs it.
//!
//! Only keys are kept. A follower reads the rows from the store, and reads all again after a gap.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::Position;
use crate::store::leases::NodeId;

const KEPT: usize = 4_096;

/// How far a follower has got. Its fields, and those of [`Changes`], are part of the wire format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mark {
    node: i64,
    count: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Changes {
    pub(crate) mark: Mark,
    /// Each key with the event that changed its row, oldest first. `None` if any row may have changed.
    pub(crate) rows: Option<Vec<(ByteBuf, Position)>>,
}

pub(crate) struct Recent {
    end: Mark,
    rows: VecDeque<(Vec<u8>, Position)>,
}

impl Recent {
    pub(in crate::engine) fn new(node: NodeId) -> Self {
        Self { end: Mark { node: node.0, count: 0 }, rows: VecDeque::new() }
    }

    pub(super) fn push(&mut self, key: Vec<u8>, cause: Position) {
        if self.rows.len() == KEPT {
            self.rows.pop_front();
        }
        self.rows.push_back((key, cause));
        self.end.count += 1;
    }

    /// Rows may have changed without this node seeing which.
    pub(super) fn lose_track(&mut self) {
        self.rows.clear();
        self.end.count += 1;
    }

    pub(super) fn has_passed(&self, mark: Option<Mark>) -> bool {
        mark != Some(self.end)
    }

    pub(super) fn since(&self, mark: Option<Mark>) -> Changes {
        let behind =
            mark.filter(|mark| mark.node == self.end.node).and_then(|mark| self.end.count.checked_sub(mark.count));
        let seen = behind.and_then(|behind| self.rows.len().checked_sub(behind.try_into().ok()?));
        let rows = seen.map(|seen| self.rows.range(seen..).map(|(key, cause)| (key.clone().into(), *cause)).collect());
        Changes { mark: self.end, rows }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_follower_gets_every_change_or_learns_that_it_has_missed_some() {
        let mut recent = Recent::new(NodeId(1));
        let start = Some(recent.since(None).mark);
        (0..KEPT).for_each(|number| recent.push(vec![1], Position::new(number as u64)));
        let all = recent.since(start);
        assert_eq!(all.rows.map(|rows| rows.len()), Some(KEPT));

        recent.push(vec![2], Position::ZERO);
        assert_eq!(recent.since(start).rows, None);
        assert_eq!(recent.since(Some(all.mark)).rows, Some(vec![(vec![2].into(), Position::ZERO)]));
        assert_eq!(recent.since(Some(Mark { node: 2, ..all.mark })).rows, None);

        let end = Some(recent.end);
        assert!(!recent.has_passed(end));
        recent.lose_track();
        assert!(recent.has_passed(end) && recent.since(end).rows.is_none());
    }
}
