//! Works out which entries of one index hold the rows that meet some conditions. It does no I/O.
//!
//! The index's first parts are *fixed*: each combination of their values is a *lane*, and the lanes are merged. The
//! conditions on the next part become ranges of positions. Any other condition is left to be checked on each row.

use crate::domain::index::conditions::{Condition, Conditions};
use crate::domain::index::definition::{IndexId, MAX_PART_BYTES, RowFields, entries, part_range, push_value};
use crate::domain::key_range::KeyRange;
use crate::domain::key_ranges::KeyRanges;
use crate::engine::consumer::projection::catalog::Catalog;

pub(crate) const MAX_LANES: usize = 256;
/// The most lanes times ranges, if there are several lanes. Each such pair is a read of its own.
const MAX_SEEKS: usize = 1_024;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scan {
    pub(crate) index: IndexId,
    /// The parts that are not fixed, by which the rows are ordered.
    pub(crate) order: &'static [usize],
    /// What each lane's entries start with.
    pub(crate) lanes: Vec<Vec<u8>>,
    /// The positions that are read in each lane.
    pub(crate) ranges: KeyRanges,
    /// Whether each entry is another row, and one that meets all conditions.
    pub(crate) is_exact: bool,
    /// The conditions that all entries meet, each by its place in the groups that were given and in its group.
    pub(crate) served: Vec<(usize, usize)>,
    /// Whether all entries meet the conditions on the rows' keys.
    pub(crate) serves_keys: bool,
}

impl Scan {
    /// A scan of the rows themselves, in the order of their keys.
    pub(crate) fn of_rows(groups: &[Conditions]) -> Self {
        Self {
            index: IndexId::ROWS,
            order: &[],
            lanes: vec![IndexId::ROWS.bytes()],
            ranges: keys_of(groups),
            is_exact: groups.iter().all(|group| group.fields.is_empty()),
            served: Vec::new(),
            serves_keys: true,
        }
    }

    /// A scan of the index with this `number`, whose first `fixed` parts are fixed. It is `None` if the conditions leave
    /// those parts too many values, or if rows that meet them may have no entry.
    pub(crate) fn of_index(catalog: &Catalog, number: usize, fixed: usize, groups: &[Conditions]) -> Option<Self> {
        let (parts, fields) = (catalog.layout.indexes[number].parts, catalog.layout.fields);
        let (index, order, keys) = (catalog.ids[number], &parts[fixed..], keys_of(groups));
        if parts.iter().any(|field| fields[*field].has_many() && on_field(groups, *field).next().is_none()) {
            return None;
        }
        let (mut lanes, mut served, mut is_exact) = (vec![index.bytes()], Vec::new(), !catalog.layout.has_many(order));
        for field in &parts[..fixed] {
            let (values, used) = values_of(catalog, groups, *field);
            let values = catalog.all_values[*field].as_ref().map(|all| all.intersection(&values)).unwrap_or(values);
            let listed = values.listed().filter(|listed| lanes.len() * listed.len() <= MAX_LANES)?;
            is_exact &= is_whole(&values) && (listed.len() <= 1 || !fields[*field].has_many());
            let extended = |(lane, value): (&Vec<u8>, &[u8])| {
                let mut lane = lane.clone();
                push_value(value, &mut lane);
                lane
            };
            lanes =
                lanes.iter().flat_map(|lane| listed.clone().map(move |value| (lane, value))).map(extended).collect();
            lanes.dedup();
            served.extend(used);
        }
        let (mut ranges, mut used) = match order.first().map(|field| values_of(catalog, groups, *field)) {
            Some((values, used)) => {
                is_exact &= is_whole(&values);
                (values.iter().map(part_range).collect(), used)
            }
            None => (keys.clone(), Vec::new()),
        };
        let is_too_fine = lanes.len() > 1 && lanes.len() * ranges.iter().len() > MAX_SEEKS;
        if is_too_fine {
            (ranges, used) = (KeyRanges::all(), Vec::new());
        }
        served.extend(used);
        let serves_keys = keys.is_all() || (order.is_empty() && !is_too_fine);
        is_exact &= serves_keys && served.len() == groups.iter().map(|group| group.fields.len()).sum::<usize>();
        Some(Self { index, order, lanes, ranges, is_exact, served, serves_keys })
    }

    /// The position of a row that meets the conditions. Of several, such as those of two words with one beginning, the
    /// first counts.
    pub(crate) fn place(&self, key: &[u8], row: &dyn RowFields) -> Option<Vec<u8>> {
        entries(Vec::new(), self.order, key, row).into_iter().filter(|position| self.ranges.contains(position)).min()
    }

    /// The entries at those of the scan's positions that are `within` some others.
    #[cfg(feature = "service")]
    pub(crate) fn entries(&self, within: &KeyRanges) -> Vec<KeyRange> {
        let ranges = self.ranges.intersection(within);
        self.lanes.iter().flat_map(|lane| ranges.iter().map(|range| range.under(lane))).collect()
    }
}

fn keys_of(groups: &[Conditions]) -> KeyRanges {
    groups.iter().fold(KeyRanges::all(), |keys, group| keys.intersection(&group.keys))
}

fn on_field(groups: &[Conditions], field: usize) -> impl Iterator<Item = ((usize, usize), &Condition)> {
    let all = groups.iter().enumerate().flat_map(|(group, conditions)| {
        conditions.fields.iter().enumerate().map(move |(place, condition)| ((group, place), condition))
    });
    all.filter(move |(_, condition)| condition.field == field)
}

/// The values of `field` that are worth reading, and the conditions that this accounts for.
fn values_of(catalog: &Catalog, groups: &[Conditions], field: usize) -> (KeyRanges, Vec<(usize, usize)>) {
    let mut conditions: Vec<_> = on_field(groups, field).collect();
    // Each condition may be met by another of a row's many values, so only one can be looked up: that of the first
    // group, and of several words the longest.
    if catalog.layout.fields[field].has_many() {
        let length =
            |condition: &Condition| condition.values.iter().next().map_or(usize::MAX, |range| range.from.len());
        conditions.sort_by_key(|((group, _), it)| (it.values.is_all(), *group, std::cmp::Reverse(length(it))));
        conditions.truncate(1);
    }
    let values =
        conditions.iter().fold(KeyRanges::all(), |values, (_, condition)| values.intersection(&condition.values));
    (values, conditions.into_iter().map(|(place, _)| place).collect())
}

/// Whether entries, which hold only the start of a long value, can tell the `values` from all others.
fn is_whole(values: &KeyRanges) -> bool {
    let is_short =
        |KeyRange { from, until }: &KeyRange| from.len().max(until.as_ref().map_or(0, Vec::len)) < MAX_PART_BYTES;
    values.iter().all(is_short)
}
