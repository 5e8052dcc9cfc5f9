//! Checks that sagas and projections are pure. The log is replayed on a store with no faults and no snapshots, and the
//! sagas and projections must give the same results there as in the run.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::{Entry, Log};
use crate::bus::stream::StreamKind;
use crate::domain::codec;
use crate::domain::digest::{Digest, Lists};
use crate::domain::key_range::KeyRange;
use crate::engine::command::unique::UniqueRules;
use crate::engine::consumer::checkpoint::Checkpoint;
use crate::engine::consumer::projection;
use crate::engine::consumer::projection::keys::RowKeys;
use crate::engine::journal::record::StoredIntent;
use crate::engine::node::LocalNode;
use crate::simulation::world::Violation;
use crate::store::memory::Memory;
use crate::store::partition::Partitions;
use crate::store::port::{Commit, Read, Table};
use crate::testing::TestClock;
use crate::wiring::CommandBus;
use crate::{Bus, Error, Options, Position, Store, Timestamp};

const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);

/// Replays the log for `consumers`, and compares what those have written.
pub(super) async fn check<B: CommandBus + Deref<Target = Bus<B>>>(
    log: &Log<'_>,
    store: &dyn Read,
    node: &LocalNode,
    consumers: &[&str],
    open: &dyn Fn(Options) -> LocalBoxFuture<'static, Result<B, Error>>,
) -> Result<(), Violation> {
    let fresh = Arc::new(Memory::new());
    fresh.commit_now(inputs(log, store, node, consumers).await?).map_err(Error::from)?;
    // The clock is set so far back that no deadline fires. Those that fired in the run are replayed from the log.
    let clock = TestClock::at(Timestamp::UNIX_EPOCH - CENTURY);
    open(Options::new(Store::simulated(fresh.clone())).clock(&clock)).await?.settle().await?;

    let replayed = Log::read(&*fresh, Vec::new(), log.owners).await?;
    let (mut found, mut expected) = (reactions(log), reactions(&replayed));
    // The notes to a saga that has begun again after a purge count its versions with the tombstone's.
    let is_revived = |stream: &[u8]| {
        let first = log.tombstones.iter().filter(|it| it.stream == stream).map(|it| it.position).min();
        first.is_some_and(|first| log.entries.range(first..).any(|(_, entry)| entry.record.stream == stream))
    };
    [&mut found, &mut expected].into_iter().for_each(|all| all.retain(|(stream, _), _| !is_revived(stream)));
    let differs = first_difference(&found, &expected, |a, b| is_same_reaction(a, b));
    let differs = differs.filter(|_| !consumers.iter().all(|name| is_projection(name)));
    if let Some(entry) = differs.and_then(|key| found.get(key).or(expected.get(key))) {
        return Err(log.violation(entry, "a saga did not react as it does in a fresh fold, so it may not be pure"));
    }
    compare(Table::Rows, "a row", [store, &*fresh], consumers).await?;
    compare(Table::Indexes, "an index entry", [store, &*fresh], consumers).await
}

/// Compares what the projections among `consumers` have in `table`, in the run's store and in the fresh one.
async fn compare(table: Table, what: &str, stores: [&dyn Read; 2], consumers: &[&str]) -> Result<(), Violation> {
    let [found, expected] = stores.map(|store| store.entries(table, KeyRange::default(), usize::MAX));
    let (mut found, expected) = (BTreeMap::from_iter(found.await?), BTreeMap::from_iter(expected.await?));
    found.retain(|key, _| projection::consumer_of_row(key).is_some_and(|name| consumers.contains(&&*name)));
    match first_difference(&found, &expected, |a, b| is_same_value(a, b)) {
        None => Ok(()),
        Some(key) => {
            let name = RowKeys::of(key).map_or("", |keys| keys.name);
            let show = |row: Option<&Vec<u8>>| {
                let json = row.and_then(|row| serde_json::to_string(&codec::tree(row).ok()?).ok());
                json.unwrap_or_else(|| if row.is_some() { "present" } else { "absent" }.into())
            };
            let (found, expected) = (show(found.get(key)), show(expected.get(key)));
            Err(Violation::new(format!("{what} of `{name}` is {found:.200}, and a fresh fold gives {expected:.200}")))
        }
    }
}

pub(super) fn is_pure(consumer: &str) -> bool {
    consumer.starts_with("saga:") || is_projection(consumer)
}

pub(super) fn is_projection(consumer: &str) -> bool {
    consumer.starts_with("projection:")
}

/// A commit that fills a fresh store with the records that sagas and projections read. Each consumer not in `consumers` gets a
/// checkpoint beyond the end of the log, so that it sends nothing.
async fn inputs(log: &Log<'_>, store: &dyn Read, node: &LocalNode, consumers: &[&str]) -> Result<Commit, Error> {
    let inputs = log.entries.values().filter(|entry| !matches!(entry.kind, StreamKind::Saga | StreamKind::Reactor));
    let tombstones = log.tombstones.iter().filter(|record| StreamKind::Aggregate.is_of(&record.stream));
    let mut commit = Commit {
        restored: inputs.map(|entry| &entry.record).chain(tombstones).cloned().collect(),
        ..Commit::default()
    };
    commit.restored.sort_by_key(|record| record.position);
    for consumer in &node.consumers {
        let start = Position::new(if consumers.contains(&&*consumer.name) { 0 } else { u64::MAX / 2 });
        let is_split = consumer.is_projection() && consumer.partitions == Partitions::ALL;
        Checkpoint::create(&consumer.name, is_split, start, &mut commit)?;
    }
    // Copy the idempotency records, so that a command that the application sends while opening its bus counts as a
    // repeat and adds no events. Nothing can be stored for a tenant without its entries.
    for table in [Table::Claims, Table::Tenants] {
        for (key, value) in store.entries(table, KeyRange::default(), usize::MAX).await? {
            commit.put(table, key, value);
        }
    }
    UniqueRules::copy(store, &mut commit).await?;
    Ok(commit)
}

/// What sagas and pure reactors recorded, keyed by the stream and by the record's number within it.
fn reactions<'a>(log: &'a Log<'_>) -> BTreeMap<(&'a [u8], usize), &'a Entry> {
    let mut counts = BTreeMap::<&[u8], usize>::new();
    let numbered = log
        .of_kind(StreamKind::Saga)
        .filter(|entry| !log.is_of_workflow(entry))
        .chain(log.of_kind(StreamKind::Reactor))
        .map(|entry| {
            let count = counts.entry(&entry.record.stream).or_default();
            *count += 1;
            ((&*entry.record.stream, *count), entry)
        });
    numbered.collect()
}

fn first_difference<'a, K: Ord, V>(
    found: &'a BTreeMap<K, V>,
    expected: &'a BTreeMap<K, V>,
    is_same: impl Fn(&V, &V) -> bool,
) -> Option<&'a K> {
    found
        .keys()
        .chain(expected.keys())
        .find(|key| !found.get(key).zip(expected.get(key)).is_some_and(|(a, b)| is_same(a, b)))
}

fn is_same_reaction(Entry { body: a, .. }: &Entry, Entry { body: b, .. }: &Entry) -> bool {
    (&a.name, a.metadata.cause(), a.intents.len()) == (&b.name, b.metadata.cause(), b.intents.len())
        && is_same_value(&a.payload, &b.payload)
        && a.intents.iter().zip(&b.intents).all(|(a, b)| is_same_intent(a, b))
}

fn is_same_intent(a: &StoredIntent, b: &StoredIntent) -> bool {
    match (a, b) {
        (StoredIntent::Send(a), StoredIntent::Send(b)) => {
            (&a.target, &a.id, &a.command) == (&b.target, &b.id, &b.command) && is_same_value(&a.payload, &b.payload)
        }
        (
            StoredIntent::SetDeadline { name, at, payload },
            StoredIntent::SetDeadline { name: other, at: then, payload: with },
        ) => (name, at) == (other, then) && is_same_value(payload, with),
        (StoredIntent::IdSeed(_), StoredIntent::IdSeed(_)) => true,
        _ => codec::encode(a) == codec::encode(b),
    }
}

/// Compares two encoded values but ignores the order of items, since a hash map or set is encoded in any order.
fn is_same_value(a: &[u8], b: &[u8]) -> bool {
    a == b || Digest::of(a, Lists::Unordered).is_ok_and(|a| Digest::of(b, Lists::Unordered) == Ok(a))
}
