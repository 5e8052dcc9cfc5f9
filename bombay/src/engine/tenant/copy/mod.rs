//! Copies a tenant into a database where it is frozen: first its records (`records.rs`), and then its table entries.
//!
//! The records get new positions, so each position in an entry is translated. How far each consumer had got with the
//! tenant goes along as [marks](crate::engine::consumer::behind), so that nothing is handled twice and nothing left
//! out.

mod records;

use std::collections::{BTreeMap, BTreeSet};

pub(super) use self::records::{Numbering, RecordCopy};
use super::holdings::{Holdings, Part};
use super::stay::Stay;
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::{self, Tenant};
use crate::engine::consumer::behind::{self, Author, Mark};
use crate::engine::consumer::checkpoint::Checkpoint;
use crate::engine::consumer::dead_letter::{self, Lack, StoredDeadLetter};
use crate::engine::consumer::projection::{self, is_projection};
use crate::engine::consumer::{hold, overtaken, refusal_marks};
use crate::engine::journal::call::OpenCall;
use crate::engine::journal::inbound::APPLIED;
use crate::engine::journal::tombstone;
use crate::engine::journal::workflow::{State, Summary};
use crate::engine::time::due::{DueEntry, DueTask};
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, CommitError, Entry, Read, Table};
use crate::{Error, Position};

struct EntryCopy<'a> {
    from: &'a Tenant,
    to: &'a Tenant,
    numbering: &'a Numbering,
    /// The consumers whose work goes along. A projection that is not among them is built anew from the tenant's
    /// records.
    carried: BTreeMap<String, Checkpoint>,
}

/// Copies the table entries of `from` in the snapshot `source` to the tenant of `target`, whose records are there
/// already.
pub(super) async fn copy_entries(
    from: &Tenant,
    source: &dyn Read,
    target: &Stay<'_>,
    numbering: &Numbering,
) -> Result<(), Error> {
    let copy = EntryCopy { from, to: target.tenant, numbering, carried: carried(from, source).await? };
    for (consumer, checkpoint) in copy.carried.iter().filter(|(consumer, _)| is_projection(consumer)) {
        if hold::is_clearing(target.store, consumer).await? {
            return Err(Error::Unavailable(format!("`{consumer}` is about to be rebuilt; try again later")));
        }
        // A projection without a checkpoint would take the tenant's rows for leftovers, and delete them.
        let mut commit = Commit::default();
        Checkpoint::create(consumer, checkpoint.is_split(), Position::ZERO, &mut commit)?;
        match target.store.commit(commit).await {
            Ok(_) | Err(CommitError::Conflict) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let mut holdings = Holdings::of(from, source).await?;
    while let Some((part, entries)) = holdings.next(source).await? {
        let mut commit = target.guard()?;
        entries.into_iter().try_for_each(|entry| copy.add(&part, entry, &mut commit))?;
        if !commit.is_empty() {
            target.store.commit(commit).await?;
        }
    }
    let mut commit = Commit { clock: source.highest_hlc().await?, ..target.guard()? };
    for (key, value) in source.entries(Table::Marks, KeyRange::prefix(tombstone::MARKS), usize::MAX).await? {
        commit.put(Table::Marks, key, value);
    }
    for (consumer, checkpoint) in &copy.carried {
        if from.is_default() && source.get(Table::Marks, &projection::sql_mark(from, consumer)).await?.is_some() {
            commit.put(Table::Marks, projection::sql_mark(copy.to, consumer), Vec::new());
        }
        let marks = if from.is_default() {
            None
        } else {
            behind::read(source, consumer, from, Partitions::ALL).await?.remove(from)
        };
        for partition in Partitions::ALL.iter() {
            let own = marks.as_ref().and_then(|marks| marks.get(&partition)).copied().unwrap_or_default();
            let handled = own.handled(checkpoint.of(partition));
            if checkpoint.followed().is_some_and(|followed| handled < followed.until) {
                return Err(Error::Unavailable(format!("`{consumer}` is still following history; try again later")));
            }
            let key = behind::key(consumer, copy.to, copy.partition(consumer, partition), Author::Move);
            Mark::at(numbering.up_to(handled)).store(key, &mut commit)?;
        }
    }
    Ok(target.store.commit(commit).await.map(drop)?)
}

async fn carried(tenant: &Tenant, source: &dyn Read) -> Result<BTreeMap<String, Checkpoint>, Error> {
    let mut names = BTreeSet::new();
    // A consumer that has not run since the tenant came here has marks, and may have no checkpoint.
    for (table, prefix) in [(Table::Checkpoints, &[][..]), (Table::Marks, behind::PREFIX)] {
        let mut range = KeyRange::prefix(prefix);
        while let Some((key, _)) = source.scan(table, &range, 1).await?.items.pop() {
            let name = key[prefix.len()..].split(|byte| *byte == 0).next().unwrap_or_default();
            range.from = [prefix, name, &[1]].concat();
            names.insert(String::from_utf8_lossy(name).into_owned());
        }
    }
    let mut carried = BTreeMap::new();
    for name in names {
        let checkpoint = Checkpoint::read(source, &name).await?;
        // The default tenant is adopted in its own database, where the application's tables stay as they are.
        let has_sql =
            !tenant.is_default() && source.get(Table::Marks, &projection::sql_mark(tenant, &name)).await?.is_some();
        if !(is_projection(&name) && (has_sql || checkpoint.is_new())) {
            carried.insert(name, checkpoint);
        }
    }
    Ok(carried)
}

impl EntryCopy<'_> {
    /// Where a consumer's work from `partition` lies in the copy. That differs only if the default tenant is given a
    /// name.
    fn partition(&self, consumer: &str, partition: Partition) -> Partition {
        let is_pinned = is_projection(consumer) && self.carried.get(consumer).is_some_and(|it| !it.is_split());
        partition.shifted(self.to.name().filter(|_| self.from.is_default() && !is_pinned))
    }

    /// Adds the copy of `entry` to `commit`, unless it is one that does not go along.
    fn add(&self, part: &Part, (key, value): Entry, commit: &mut Commit) -> Result<(), Error> {
        let moved = |key: &[u8]| [&part.prefix(self.to), &key[part.prefix(self.from).len()..]].concat();
        let position = part.position_in(&key).and_then(|position| self.numbering.of(position));
        let (key, value) = match (part, position) {
            // A snapshot holds a position, and is only a cache.
            (Part::Prefixed(Table::Snapshots, _) | Part::Behind, _) => return Ok(()),
            (Part::Rows(_, name, version), _)
                if !self.carried.contains_key(&projection::consumer_name(name, *version)) =>
            {
                return Ok(());
            }
            (Part::Prefixed(Table::Workflows, _), _) => (moved(&key), self.summary(&value)?),
            (Part::Prefixed(Table::Marks, _), _) if tenant::bare(&key).starts_with(APPLIED) => {
                (moved(&key), codec::encode(&self.numbering.up_to(codec::decode(&value)?))?)
            }
            (Part::Prefixed(..) | Part::Rows(..) | Part::Unique(_), _) => (moved(&key), value),
            (Part::Due, _) => self.due(&key, value)?,
            (Part::DeadLetters, Some(position)) => {
                let consumer = dead_letter::parse_key(&key)?.0;
                // The dead letter of a projection that is built anew comes back by itself, if it is still due.
                if is_projection(consumer) && !self.carried.contains_key(consumer) {
                    return Ok(());
                }
                (dead_letter::key(consumer, position), self.dead_letter(consumer, &value)?)
            }
            (Part::Overtaken, Some(position)) => {
                let consumer = dead_letter::parse_key(&key[overtaken::PREFIX.len()..])?.0;
                return overtaken::add(consumer, position, self.partition(consumer, codec::decode(&value)?), commit);
            }
            (Part::Refusals, Some(position)) => {
                (refusal_marks::key(position, refusal_marks::parse_key(&key).unwrap_or_default().1), value)
            }
            (Part::DeadLetters | Part::Overtaken | Part::Refusals, None) => return Ok(()),
        };
        commit.put(part.table(), key, value);
        Ok(())
    }

    fn summary(&self, stored: &[u8]) -> Result<Vec<u8>, Error> {
        let mut summary: Summary = codec::decode(stored)?;
        if let State::Stopped(position, _) = &mut summary.state {
            *position = self.numbering.up_to(*position);
        }
        codec::encode(&summary)
    }

    fn due(&self, key: &[u8], mut value: Vec<u8>) -> Result<Entry, Error> {
        let due = DueEntry::parse(key).ok_or_else(|| Error::Unreadable("an entry of the due queue".into()))?;
        if let DueTask::GiveUp { .. } = due.task {
            let mut call: OpenCall = codec::decode(&value)?;
            call.cause.0.cause = call.cause.0.cause.and_then(|cause| self.numbering.of(cause));
            value = codec::encode(&call)?;
        }
        let start = &key[..key.len() - due.subject().len()];
        Ok(([start, &self.to.prefix(), tenant::bare(due.subject())].concat(), value))
    }

    fn dead_letter(&self, consumer: &str, stored: &[u8]) -> Result<Vec<u8>, Error> {
        let mut letter = StoredDeadLetter::decode(stored)?;
        letter.tenant = self.to.clone();
        letter.partition = self.partition(consumer, letter.partition);
        letter.parks = letter.parks.map(|key| self.to.key(key[self.from.prefix().len().min(key.len())..].into()));
        if let Some(Lack::Key { passed }) = &mut letter.lacks {
            *passed = passed.iter().map(|partition| self.partition(consumer, partition)).collect();
        }
        codec::encode(&letter)
    }
}
