//! Chooses the index through which a window is read. It does no I/O, so whether an order can be had never depends on
//! the rows.

use super::options::Outline;
use super::request::{Request, SortBy};
use crate::Error;
use crate::domain::index::conditions::Conditions;
use crate::domain::index::definition::{IndexId, Kind, RowFields, entries};
use crate::domain::key_range::Direction;
use crate::domain::key_ranges::KeyRanges;
use crate::engine::api::walk::cursor::Order;
use crate::engine::api::walk::scan::{MAX_LANES, Scan};
use crate::engine::consumer::changes::Standing;
use crate::engine::consumer::projection::catalog::Catalog;

/// Up to this many rows are read whole and sorted, where the index that finds them has another order.
pub(super) const MAX_SORTED: usize = 1_000;

/// All that a window's rows must meet.
pub(super) struct Demands {
    /// The relation's conditions if there is one, then each of the principal's rights, and last the client's own.
    pub(super) groups: Vec<Conditions>,
    pub(super) rights: std::ops::Range<usize>,
}

impl Demands {
    pub(super) fn new(relation: Option<Conditions>, rights: &[Conditions], request: &Request) -> Self {
        let mut groups = Vec::from_iter(relation.filter(|relation| !relation.are_met_by_all()));
        let start = groups.len();
        groups.extend(rights.iter().chain([&request.conditions]).cloned());
        Self { groups, rights: start..start + rights.len() }
    }

    fn has_relation(&self) -> bool {
        self.rights.start > 0
    }

    /// The same without the client's own conditions.
    fn without_request(&self) -> Self {
        Self { groups: self.groups[..self.rights.end].into(), rights: self.rights.clone() }
    }

    /// The groups of which a scan must stay within one: the relation's, or else the rights.
    fn bounds(&self) -> Vec<usize> {
        if self.has_relation() { vec![0] } else { self.bounds_of_rights() }
    }

    /// Rights on keys come first, since a row outside those must not be read at all.
    fn bounds_of_rights(&self) -> Vec<usize> {
        let on_keys = Vec::from_iter(self.rights.clone().filter(|group| !self.groups[*group].keys.is_all()));
        if on_keys.is_empty() { self.rights.clone().collect() } else { on_keys }
    }

    /// Tells whether a scan stays within one of the groups `bounds` as closely as any of `scans` does.
    fn test_of(&self, bounds: Vec<usize>, scans: &[Scan]) -> impl Fn(&Scan) -> bool + use<'_> {
        let most = |group| (group, scans.iter().map(|scan| self.served(group, scan)).max().unwrap_or(0));
        let bounds: Vec<_> = bounds.into_iter().map(most).collect();
        move |scan| bounds.is_empty() || bounds.iter().any(|(group, most)| self.served(*group, scan) == *most)
    }

    /// How many of one group's conditions `scan` serves.
    fn served(&self, group: usize, scan: &Scan) -> usize {
        let Conditions { keys, fields, .. } = &self.groups[group];
        let narrows = |(own, place): &&(usize, usize)| *own == group && !fields[*place].values.is_all();
        usize::from(scan.serves_keys && !keys.is_all()) + scan.served.iter().filter(narrows).count()
    }

    /// A guess at how much `scan` leaves out. There are no statistics, so it goes by the kinds of the conditions.
    fn narrowness(&self, catalog: &Catalog, scan: &Scan) -> usize {
        let of_condition = |(group, place): &(usize, usize)| {
            let condition = &self.groups[*group].fields[*place];
            match (catalog.layout.fields[condition.field].kind, condition.values.listed()) {
                _ if condition.values.is_all() => 0,
                (Kind::Words, _) => 8,
                (_, Some(_)) if catalog.all_values[condition.field].is_none() => 4,
                _ => 1,
            }
        };
        let has_keys = scan.serves_keys && self.groups.iter().any(|group| !group.keys.is_all());
        let of_keys = if is_short_list(scan) { 100 } else { 3 * usize::from(has_keys) };
        of_keys + scan.served.iter().map(of_condition).sum::<usize>()
    }
}

/// Whether the scan reads a few rows that are named by their keys.
fn is_short_list(scan: &Scan) -> bool {
    scan.index == IndexId::ROWS && scan.ranges.listed().is_some_and(|keys| keys.len() <= MAX_SORTED)
}

pub(super) struct Plan {
    pub(super) demands: Demands,
    /// Gives the rows in their order. Without it they are a short list or related rows, and are sorted.
    pub(super) in_order: Option<Scan>,
    /// Finds the rows with the least reading, in any order.
    pub(super) narrowest: Scan,
    /// Whether `narrowest` leaves the principal's rights. All of it is then read and sorted, since a limit that is
    /// reached sooner or later would tell of the hidden rows.
    pub(super) is_read_whole: bool,
    pub(super) order: Order,
    /// The parts of a row's position.
    pub(super) parts: Vec<usize>,
    /// The positions between the request's cursors.
    pub(super) within: KeyRanges,
    /// The way in which the rows are read. It is against their order for the last rows of a list.
    pub(super) direction: Direction,
}

impl Plan {
    /// The plan of a view, which always goes by the keys.
    pub(super) fn by_key(catalog: &Catalog, demands: Demands) -> Self {
        let (scan, direction) = (Scan::of_rows(&demands.groups), Direction::Ascending);
        let (order, within) = (Order::new(catalog, &[], direction), KeyRanges::all());
        Self {
            demands,
            in_order: Some(scan.clone()),
            narrowest: scan,
            is_read_whole: false,
            order,
            parts: Vec::new(),
            within,
            direction,
        }
    }

    /// The plan of a list. It fails with [`Error::Invalid`] for an order or a cursor that does not fit.
    pub(super) fn choose(
        catalog: &Catalog,
        outline: &Outline,
        standing: &Standing,
        request: &Request,
        demands: Demands,
    ) -> Result<Self, Error> {
        let (sort_by, direction) = request.order.unzip();
        let order_of = |parts: &[usize]| Order::new(catalog, parts, direction.unwrap_or_default());
        let fits_cursors = |scan: &Scan| {
            request.after.iter().chain(&request.before).all(|it| order_of(scan.order).position(it).is_ok())
        };
        let is_stated = |scan: &Scan| {
            let stated = demands.groups.iter().find_map(|group| group.index);
            stated.is_some_and(|(index, fixed)| {
                catalog.ids[index] == scan.index && scan.index.parts() - scan.order.len() == fixed
            })
        };
        // Of two scans that rank alike the first wins, so the order is the same on every node.
        let rank = |scan: &Scan| {
            let (is_built, narrowness) = (standing.has_built(scan.index), demands.narrowness(catalog, scan));
            std::cmp::Reverse((is_built, narrowness, is_stated(scan), usize::MAX - scan.lanes.len()))
        };
        let all = all_scans(catalog, &demands);
        let is_in_rights = demands.test_of(demands.bounds_of_rights(), &all);
        let mut scans = allowed_scans(all, outline, &demands);
        scans.sort_by_cached_key(rank);
        let narrowest = scans.first().cloned().ok_or_else(|| {
            let cure = "name it in `expose_index`, or use an index that has only the parts that are fixed";
            Error::Wiring(format!(
                "the index in `within` or `has_many` would sort by a field that `render` may hide; {cure}"
            ))
        })?;
        scans.retain(|scan| match sort_by {
            None => true,
            Some(SortBy::Key) => scan.order.is_empty(),
            Some(SortBy::Field(field)) => scan.order.first() == Some(&field),
        });
        // A cursor from before an index came or was built keeps its order.
        let in_order = scans.iter().find(|scan| fits_cursors(scan)).or(scans.first()).cloned();
        let parts = match (&in_order, sort_by) {
            (Some(scan), _) => scan.order.to_vec(),
            (None, Some(SortBy::Field(field))) if demands.has_relation() || is_short_list(&narrowest) => vec![field],
            (None, Some(SortBy::Key)) if demands.has_relation() => Vec::new(),
            _ => return Err(no_such_order(catalog, &demands, sort_by)),
        };
        let (order, mut within) = (order_of(&parts), KeyRanges::all());
        for (cursor, is_before) in [(&request.after, false), (&request.before, true)] {
            if let Some(cursor) = cursor {
                within =
                    within.intersection(&order.direction.reversed_if(is_before).past(&order.position(cursor)?).into());
            }
        }
        let is_narrower = |scan: &Scan| demands.narrowness(catalog, &narrowest) > demands.narrowness(catalog, scan);
        let mut narrowest =
            in_order.clone().filter(|scan| !is_narrower(scan) && standing.has_built(scan.index)).unwrap_or(narrowest);
        let is_read_whole = !in_order.iter().chain([&narrowest]).all(is_in_rights);
        if is_read_whole && demands.has_relation() {
            // Related rows share a budget, so how many of them are read must not follow from the client's conditions.
            let given = demands.without_request();
            let scans = allowed_scans(all_scans(catalog, &given), outline, &given);
            narrowest = scans.into_iter().min_by_key(rank).map_or(narrowest, |scan| Scan { is_exact: false, ..scan });
        }
        let direction = order.direction.reversed_if(request.is_from_end);
        Ok(Self { demands, in_order, narrowest, is_read_whole, order, parts, within, direction })
    }

    /// In how many ranges the rows may have to be sought.
    pub(super) fn seeks(&self) -> usize {
        self.scans().map(|scan| scan.lanes.len() * scan.ranges.iter().len()).max().unwrap_or(0)
    }

    /// The position of a row that meets the demands.
    pub(super) fn place(&self, key: &[u8], row: &dyn RowFields) -> Option<Vec<u8>> {
        match &self.in_order {
            Some(scan) => scan.place(key, row),
            None => entries(Vec::new(), &self.parts, key, row).pop(),
        }
    }

    /// The indexes that the window may be read through.
    pub(super) fn indexes(&self) -> Vec<IndexId> {
        self.scans().map(|scan| scan.index).collect()
    }

    fn scans(&self) -> impl Iterator<Item = &Scan> {
        self.in_order.iter().filter(|_| !self.is_read_whole).chain([&self.narrowest])
    }
}

fn all_scans(catalog: &Catalog, demands: &Demands) -> Vec<Scan> {
    let mut scans = vec![Scan::of_rows(&demands.groups)];
    for (number, index) in catalog.layout.indexes.iter().enumerate() {
        scans
            .extend((0..=index.parts.len()).map_while(|fixed| Scan::of_index(catalog, number, fixed, &demands.groups)));
    }
    scans
}

/// The scans that stay within the relation or the principal's rights, and are sorted only by fields that clients may
/// know.
fn allowed_scans(mut scans: Vec<Scan>, outline: &Outline, demands: &Demands) -> Vec<Scan> {
    let is_in_bounds = demands.test_of(demands.bounds(), &scans);
    scans.retain(|scan| {
        (is_in_bounds(scan) || is_short_list(scan)) && scan.order.iter().all(|field| outline.offers(*field))
    });
    scans
}

fn no_such_order(catalog: &Catalog, demands: &Demands, sort_by: Option<SortBy>) -> Error {
    let name = |field: usize| catalog.layout.fields[field].name;
    let bound = demands.bounds().first().map(|group| &demands.groups[*group]);
    let mut parts: Vec<_> =
        bound.iter().flat_map(|bound| &bound.fields).map(|condition| name(condition.field)).collect();
    if let Some(SortBy::Field(field)) = sort_by {
        parts.retain(|part| *part != name(field));
        parts.push(name(field));
    }
    let cure = match bound {
        Some(bound) if bound.fields.is_empty() => {
            "they are chosen by their keys, and can be sorted only by those".into()
        }
        _ => format!(
            "that needs an index `({})`. Further parts before the last must be fixed by `eq` or `in`, and all those parts \
             together may have {MAX_LANES} combinations of values",
            parts.join(", ")
        ),
    };
    Error::Invalid(format!("no index gives these rows in this order; {cure}"))
}
