//! How far the store's table of holders can be trusted for one rule. Every change expects the status that it was made
//! from, so that several nodes can work on a rule at once.

use serde::{Deserialize, Serialize};

use super::rule::RuleId;
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::engine::MAX_ITEMS;
use crate::store::partition::Partitions;
use crate::store::port::{Cell, Commit, Port, Table};
use crate::{Error, Position};

/// What the keys of the statuses in `Table::Marks` start with.
pub(crate) const PREFIX: &[u8] = b"unique\0";

/// The fields and variants are the stored format.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Status {
    pub(super) phase: Phase,
    /// The partitions that a node without the rule may have written to, after the position `since`.
    pub(super) stale: Partitions,
    pub(super) since: Position,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Phase {
    /// The table has what the instances that began up to this position held at `since`.
    Building(Position),
    Built,
    /// The rule's entries are being deleted, and then its status is.
    Clearing,
}

fn key(rule: RuleId) -> Vec<u8> {
    [PREFIX, &rule.0].concat()
}

/// It is `None` for a damaged key. No change to the rule that it resembles would ever remove it.
fn rule_of(key: &[u8]) -> Option<RuleId> {
    key.strip_prefix(PREFIX)?.try_into().ok().map(RuleId)
}

/// The ids of the rules that `store` has, or `None` while the holders of one are being built, caught up or deleted.
pub(crate) async fn rules_at_rest(store: &dyn Port) -> Result<Option<Vec<[u8; 8]>>, Error> {
    let is_at_rest = |status: Status| status.phase == Phase::Built && status.stale == Partitions::NONE;
    Ok(Status::read_all(store).await?.into_iter().map(|(id, status)| is_at_rest(status).then_some(id.0)).collect())
}

impl Status {
    pub(super) async fn read(store: &dyn Port, rule: RuleId) -> Result<Option<Self>, Error> {
        store.get(Table::Marks, &key(rule)).await?.as_deref().map(codec::decode_exact).transpose()
    }

    /// The statuses of all rules that any release has built.
    pub(super) async fn read_all(store: &dyn Port) -> Result<Vec<(RuleId, Self)>, Error> {
        let entries = store.entries(Table::Marks, KeyRange::prefix(PREFIX), MAX_ITEMS).await?;
        let entries = entries.iter().filter_map(|(key, value)| Some((rule_of(key)?, value)));
        entries.map(|(rule, value)| Ok((rule, codec::decode_exact(value)?))).collect()
    }

    /// Makes `commit` change the status of `rule` from `was` to `now`, or conflict.
    pub(super) fn replace(
        rule: RuleId,
        was: Option<Self>,
        now: Option<Self>,
        commit: &mut Commit,
    ) -> Result<(), Error> {
        let encode = |status: Option<Self>| status.as_ref().map(codec::encode).transpose();
        commit.expect(Table::Marks, key(rule), encode(was)?);
        commit.writes.push(Cell { table: Table::Marks, key: key(rule), value: encode(now)? });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_of_another_length_names_no_rule() {
        let sound = key(RuleId([7; 8]));
        assert_eq!(rule_of(&sound).map(|rule| rule.0), Some([7; 8]));
        assert!(rule_of(&[&sound[..], &[0]].concat()).is_none() && rule_of(&sound[..sound.len() - 1]).is_none());
    }
}
