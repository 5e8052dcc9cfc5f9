//! What the simulation checks of unique rules: it folds the log, and compares.

use std::collections::{BTreeMap, BTreeSet};

use super::rule::Span;
use super::{UniqueRules, holders, status};
use crate::domain::key_range::KeyRange;
use crate::domain::tenant;
use crate::engine::journal::record::Body;
use crate::store::port::{Commit, Port, Read, Record, Table};
use crate::{Error, Position};

impl UniqueRules {
    /// Describes the first fault, with the position of its event if it has one: a value that has had two holders, or
    /// an entry of the table in `stored` that a fresh fold does not give. `records` are the log, which `log` holds too.
    pub(crate) async fn audit(
        &self,
        (records, log): (&[Record], &dyn Port),
        stored: &dyn Read,
        allows_duplicates: bool,
    ) -> Result<Option<(String, Option<Position>)>, Error> {
        for rule in &self.rules {
            let mut held = BTreeMap::<Vec<u8>, BTreeSet<&[u8]>>::new();
            for (index, record) in records.iter().enumerate() {
                if rule.covers(&record.stream) {
                    held.values_mut().for_each(|holders| _ = holders.remove(&record.stream[..]));
                    for value in rule
                        .history((log, &self.context.keyring), &record.stream, Span::At(record.position))
                        .await?
                        .into_keys()
                    {
                        held.entry(rule.id.key(&record.stream, &value)).or_default().insert(&record.stream);
                    }
                }
                // A rule holds between two commands, and need not between the events of one command or transaction.
                let id = |record| Body::of(record).map(|body| body.metadata.command_id);
                let has_ended = records.get(index + 1).map(id).transpose()? != Some(id(record)?);
                let duplicate = held.iter().find(|(_, holders)| holders.len() > 1 && has_ended && !allows_duplicates);
                if let Some((key, holders)) = duplicate {
                    let streams = [holders.first(), holders.last()].map(|stream| *stream.unwrap_or(&&[][..]));
                    let what = format!("{}, which breaks the {rule}", rule.describe_duplicate(key, streams));
                    return Ok(Some((what, Some(record.position))));
                }
            }
            held.retain(|_, holders| !holders.is_empty());
            let entries = stored.entries(Table::Unique, KeyRange::prefix(&rule.id.0), usize::MAX).await?;
            let mut is_same = entries.len() == held.len();
            for (key, value) in &entries {
                let holders = holders::decode(Some(value))?;
                let folded =
                    held.get(key).map(|streams| streams.iter().map(|it| tenant::bare(it)).collect::<BTreeSet<_>>());
                is_same &= folded == Some(holders.iter().map(|it| &it[..]).collect());
            }
            if !is_same {
                return Ok(Some((format!("the stored holders of the {rule} differ from a fresh fold"), None)));
            }
        }
        Ok(None)
    }

    /// Makes `commit` store all that `stored` has of unique rules.
    pub(crate) async fn copy(stored: &dyn Read, commit: &mut Commit) -> Result<(), Error> {
        for (table, prefix) in [(Table::Unique, &[][..]), (Table::Marks, status::PREFIX)] {
            let entries = stored.entries(table, KeyRange::prefix(prefix), usize::MAX).await?;
            entries.into_iter().for_each(|(key, value)| commit.put(table, key, value));
        }
        Ok(())
    }

    /// Whether this node has brought its rules up to date in all its partitions.
    pub(crate) fn is_caught_up(&self) -> bool {
        let assignment = self.context.placement.assignment();
        self.rules.is_empty() || assignment.owned.iter().all(|partition| self.caught_up.covers(&assignment, partition))
    }
}
