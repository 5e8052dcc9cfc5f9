//! Finds the readers whom a change to a row concerns, at a cost that follows their number and not that of all readers.
//!
//! A reader watches ranges of index entries, where the rows themselves count as one more index. A change concerns it if
//! the row had an entry there before, or has one after.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bombay_runtime::platform::Mutex;
use rb_interval_map::{Interval, IntervalMap};
use tokio::sync::watch;

use crate::Position;
use crate::domain::index::definition::IndexId;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::Tenant;
use crate::engine::consumer::changes::Changes;

/// A watcher remembers at most this many changed keys. If more change, it sets [`Dirty::is_partial`], and whoever uses
/// the watcher reads all of its rows again.
const MAX_DIRTY_KEYS: usize = 4_096;

#[derive(Default)]
pub(in crate::service) struct Dirty {
    /// The changed keys, each with the position of the last event that changed it.
    pub(super) keys: BTreeMap<Vec<u8>, Position>,
    /// Whether other keys may have changed too.
    pub(super) is_partial: bool,
}

impl Dirty {
    fn is_clean(&self) -> bool {
        self.keys.is_empty() && !self.is_partial
    }

    fn add(&mut self, key: &[u8], cause: Position) {
        let has_room = self.keys.len() < MAX_DIRTY_KEYS;
        match self.keys.get_mut(key) {
            Some(last) => *last = cause,
            None if has_room => _ = self.keys.insert(key.into(), cause),
            None => self.is_partial = true,
        }
    }
}

/// The keys that have changed since one reader last looked.
#[derive(Clone, Default)]
pub(in crate::service) struct Watcher(watch::Sender<Dirty>);

impl Watcher {
    pub(in crate::service) fn is_dirty(&self) -> bool {
        !self.0.borrow().is_clean()
    }

    pub(in crate::service) async fn until_dirty(&self) {
        drop(self.0.subscribe().wait_for(|dirty| !dirty.is_clean()).await);
    }

    /// Has the reader read all its rows again.
    pub(super) fn mark_all(&self) {
        self.0.send_modify(|dirty| dirty.is_partial = true);
    }

    pub(in crate::service) fn take(&self) -> Dirty {
        self.0.send_replace(Dirty::default())
    }
}

/// Who is told of the changes in some ranges, and how.
pub(in crate::service) struct Interest {
    pub(in crate::service) watcher: Watcher,
    /// The key that is marked in place of the changed one, for rows that are shown inside another.
    pub(in crate::service) as_key: Option<Vec<u8>>,
    /// The index that the ranges are in, if the reader is a list. A list also shows the projection's state.
    pub(in crate::service) index: Option<IndexId>,
}

/// Each watch belongs to a subscription, so the limits on those also bound this.
#[derive(Clone, Default)]
pub(in crate::service) struct Watchers(Arc<Mutex<Registry>>);

#[derive(Default)]
struct Registry {
    by_range: IntervalMap<Vec<u8>, BTreeMap<u64, Arc<Interest>>>,
    all: HashMap<u64, (Tenant, Arc<Interest>)>,
    last_id: u64,
}

/// Keeps an [`Interest`] registered until it is dropped.
#[must_use]
pub(in crate::service) struct Watch {
    watchers: Watchers,
    id: u64,
    ranges: Vec<Interval<Vec<u8>>>,
}

/// What the registry puts in front of a tenant's entries.
fn prefix_of(tenant: &Tenant) -> Vec<u8> {
    [tenant.name().unwrap_or_default().as_bytes(), &[0]].concat()
}

/// Each range has an end once it is under a prefix.
fn bounded(prefix: &[u8], entries: Vec<KeyRange>) -> Vec<Interval<Vec<u8>>> {
    let ranges = entries.into_iter().filter(|range| !range.is_empty()).map(|range| range.under(prefix));
    ranges.filter_map(|KeyRange { from, until }| Some(Interval::new(from, until?))).collect()
}

fn only(entry: Vec<u8>) -> Interval<Vec<u8>> {
    let end = KeyRange::after(&entry);
    Interval::new(entry, end)
}

impl Watchers {
    /// A reader that watches first, and reads the rows afterwards, misses no write.
    pub(super) fn watch(&self, tenant: &Tenant, entries: Vec<KeyRange>, interest: Interest) -> Watch {
        let (ranges, interest) = (bounded(&prefix_of(tenant), entries), Arc::new(interest));
        let id = {
            let mut registry = self.0.lock();
            registry.last_id += 1;
            let id = registry.last_id;
            registry.all.insert(id, (tenant.clone(), interest.clone()));
            id
        };
        for range in &ranges {
            self.0.lock().by_range.entry(range.clone()).or_insert(BTreeMap::new()).insert(id, interest.clone());
        }
        Watch { watchers: self.clone(), id, ranges }
    }

    /// Marks the changed keys for those whom they concern.
    pub(super) fn announce(&self, Changes { rows, entries, tenants, .. }: &Changes) {
        let mut concerned = HashMap::<u64, (Arc<Interest>, Vec<usize>)>::new();
        let rows = rows.as_deref().unwrap_or_default();
        for (place, (key, _)) in rows.iter().enumerate() {
            let prefix = prefix_of(tenants.get(place).unwrap_or(&Tenant::DEFAULT));
            let own = [&prefix[..], &IndexId::ROWS.bytes(), key].concat();
            let in_indexes = entries.get(place).into_iter().flatten().map(|entry| [&prefix[..], entry].concat());
            let points: Vec<_> = in_indexes.chain([own]).map(only).collect();
            let registry = self.0.lock();
            for (id, interest) in
                points.iter().flat_map(|point| registry.by_range.find_all_overlap(point)).flat_map(|(_, all)| all)
            {
                let (_, places) = concerned.entry(*id).or_insert_with(|| (interest.clone(), Vec::new()));
                places.extend((places.last() != Some(&place)).then_some(place));
            }
        }
        for (interest, places) in concerned.into_values() {
            interest.watcher.0.send_modify(|dirty| {
                for (key, cause) in places.into_iter().map(|place| &rows[place]) {
                    dirty.add(interest.as_key.as_deref().unwrap_or(key), *cause);
                }
            });
        }
    }

    /// Makes the readers for whom `is_concerned` holds read all their rows again.
    pub(super) fn mark_all(&self, is_concerned: impl Fn(&Tenant, &Interest) -> bool) {
        let concerned: Vec<_> =
            self.0.lock().all.values().filter(|(tenant, it)| is_concerned(tenant, it)).cloned().collect();
        concerned.iter().for_each(|(_, interest)| interest.watcher.mark_all());
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        for range in &self.ranges {
            let by_range = &mut self.watchers.0.lock().by_range;
            if by_range.get_mut(range).is_some_and(|all| all.remove(&self.id).is_some() && all.is_empty()) {
                by_range.remove(range);
            }
        }
        let _interest = self.watchers.0.lock().all.remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::consumer::changes::Standing;

    #[test]
    fn q04_a_change_reaches_just_those_whose_ranges_hold_it_as_watches_come_and_go() {
        let (watchers, mut open, mut random) = (Watchers::default(), Vec::new(), fastrand::Rng::with_seed(1));
        let cursor = serde_json::from_str(r#"{ "node": 1, "count": 0 }"#).unwrap();
        for _ in 0..5_000 {
            let (from, watcher) = (random.u8(..200), Watcher::default());
            let keys = from..from + random.u8(..50);
            let range = KeyRange { from: vec![keys.start], until: Some(vec![keys.end]) }.under(&IndexId::ROWS.bytes());
            let watch = watchers.watch(
                &Tenant::DEFAULT,
                vec![range],
                Interest { watcher: watcher.clone(), as_key: None, index: None },
            );
            open.push((keys, watcher, watch));
            while open.len() > random.usize(..1_000) + 20 {
                drop(open.swap_remove(random.usize(..open.len())));
            }
            let key = random.u8(..);
            let rows = Some(vec![(vec![key].into(), Position::ZERO)]);
            watchers.announce(&Changes {
                cursor,
                rows,
                tenants: Vec::new(),
                entries: Vec::new(),
                standing: Standing::UNKNOWN,
            });
            assert!(open.iter().all(|(keys, watcher, _)| watcher.take().is_clean() != keys.contains(&key)));
        }
        open.clear();
        assert!(watchers.0.lock().by_range.is_empty());
    }
}
