//! Reading a projection's rows page by page, through an index or by their keys.

use std::collections::BTreeSet;

use super::view::View;
use super::walk::cursor::{Cursor, Order};
use super::walk::scan::Scan;
use super::walk::{Found, Tables, Walk};
use crate::domain::codec;
use crate::domain::index::conditions::Conditions;
use crate::domain::key::stored_key;
use crate::domain::key_range::Direction;
use crate::domain::key_ranges::KeyRanges;
use crate::domain::personal::keys::Keys;
use crate::engine::MAX_ITEMS;
use crate::engine::consumer::projection::consumer_name;
use crate::engine::tenant::databases::Site;
use crate::{Error, Projection};

/// A sorted selection of the rows of the projection `P`. [`View::by`] and [`View::by_key`] make one.
///
/// ```
/// # use book::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// # let library = Library::open(bombay::Store::memory()).await?;
/// # for (number, member) in [(1, "ann"), (2, "bob"), (3, "cy")] {
/// #     library.ask(&Barcode(number), Shelve).await?;
/// #     library.ask(&Barcode(number), Lend { member: member.into() }).await?;
/// # }
/// // The members are ann, bob and cy.
/// let members = library.view::<Member>().caught_up().by_key(..).descending();
/// assert_eq!(members.count().await?, 3);
///
/// let first = members.page(None, 2).await?;
/// let second = members.page(first.next.as_ref(), 2).await?;
/// assert_eq!(second.rows[0].0, "ann");
/// assert!(second.next.is_none());
/// # Ok(()) }
/// ```
#[must_use = "nothing is read until `page` or `count` is awaited"]
pub struct ViewQuery<'a, P> {
    view: View<'a, P>,
    conditions: Conditions,
    direction: Direction,
}

/// One page of a [`ViewQuery`].
///
/// See [`ViewQuery`] for an example.
#[derive(Debug)]
#[non_exhaustive]
pub struct Page<P: Projection> {
    /// The rows with their keys, in the query's order.
    pub rows: Vec<(P::Key, P)>,
    /// The cursor of the next page, or `None` on the last page.
    pub next: Option<Cursor>,
    /// The cursor of the previous page, or `None` on the first page.
    pub previous: Option<Cursor>,
    /// Whether the index is still being built, so that rows may be missing.
    pub is_building: bool,
}

/// A [`Page`] whose rows have not been decoded.
struct Stretch {
    found: Vec<Found>,
    keys: Keys,
    next: Option<Cursor>,
    previous: Option<Cursor>,
    is_built: bool,
}

/// A query that is ready to be read.
struct Prepared {
    tables: Tables,
    conditions: Conditions,
    scan: Scan,
    is_built: bool,
}

impl<'a, P: Projection> ViewQuery<'a, P> {
    pub(super) fn new(view: View<'a, P>, conditions: Conditions) -> Self {
        Self { view, conditions, direction: Direction::Ascending }
    }

    /// Reverses the order of the rows.
    pub fn descending(self) -> Self {
        Self { direction: Direction::Descending, ..self }
    }

    /// Up to `size` rows from `cursor` on, or the first rows if it is `None`. `size` may be at most 10,000.
    ///
    /// It fails with [`Error::Invalid`] if the cursor is from a query with another order.
    pub async fn page(&self, cursor: Option<&Cursor>, size: usize) -> Result<Page<P>, Error> {
        if size > MAX_ITEMS {
            return Err(Error::TooMany(MAX_ITEMS));
        }
        let Stretch { found, keys, next, previous, is_built } =
            self.view.tenancy.read(|site| self.read_page(site, cursor, size)).await?;
        let rows = found.iter().map(|row| Ok((stored_key(row.key())?, keys.decode(&row.stored)?)));
        Ok(Page { rows: rows.collect::<Result<_, Error>>()?, next, previous, is_building: !is_built })
    }

    async fn read_page(&self, site: Site, cursor: Option<&Cursor>, size: usize) -> Result<Stretch, Error> {
        let prepared = self.prepare(site).await?;
        let order = Order::new(&prepared.tables.catalog, prepared.scan.order, self.direction);
        let (start, is_backwards) = cursor.map(|cursor| cursor.read(order)).transpose()?.unzip();
        let is_backwards = is_backwards == Some(true);
        let direction = self.direction.reversed_if(is_backwards);
        let mut walk =
            prepared.walk(&start.as_ref().map_or(KeyRanges::all(), |start| direction.past(start).into()), direction);

        // One row more than the page shows whether another page follows.
        let (mut found, mut steps) = (Vec::new(), 0);
        while found.len() <= size && !walk.is_done() {
            let wanted = (size + 1 - found.len()).max(steps * steps);
            found.extend(prepared.keep_matching::<P>(walk.next(wanted).await?).await?);
            steps += 1;
        }
        let has_more = found.len() > size;
        found.truncate(size);
        let cursor_at = |row: Option<&Found>, is_backwards| {
            Some(Cursor::new(order, row.map(|row| &row.position).or(start.as_ref())?, is_backwards))
        };
        let onwards = cursor_at(found.last(), is_backwards).filter(|_| has_more);
        let back = cursor_at(found.first(), !is_backwards).filter(|_| start.is_some());
        // A row that moves between two reads may be met twice.
        if steps > 1 || prepared.scan.lanes.len() > 1 {
            let mut seen = BTreeSet::new();
            found.retain(|row| seen.insert(row.key().to_vec()));
        }
        let (next, previous) = if is_backwards { (back, onwards) } else { (onwards, back) };
        if is_backwards {
            found.reverse();
        }
        Ok(Stretch { keys: prepared.tables.keys(&found).await?, found, next, previous, is_built: prepared.is_built })
    }

    /// How many rows there are. This takes time in proportion to their number. While the index is
    /// [being built](View::state), rows may be missing.
    pub async fn count(&self) -> Result<u64, Error> {
        self.view.tenancy.read(|site| self.count_at(site)).await
    }

    async fn count_at(&self, site: Site) -> Result<u64, Error> {
        let prepared = self.prepare(site).await?;
        if prepared.scan.is_exact && prepared.is_built {
            return Ok(prepared.tables.count(&prepared.scan, usize::MAX).await? as u64);
        }
        let (mut walk, mut count) = (prepared.walk(&KeyRanges::all(), self.direction), 0);
        while !walk.is_done() {
            count += prepared.keep_matching::<P>(walk.next(usize::MAX).await?).await?.len() as u64;
        }
        Ok(count)
    }

    async fn prepare(&self, site: Site) -> Result<Prepared, Error> {
        let (tables, mut conditions) =
            (Tables::new(site, &consumer_name(P::NAME, P::VERSION))?, self.conditions.clone());
        tables.blind(&mut conditions)?;
        let groups = std::slice::from_ref(&conditions);
        // With too many combinations of values, fewer parts are fixed.
        let of_index =
            |(index, fixed)| (0..=fixed).rev().find_map(|fixed| Scan::of_index(&tables.catalog, index, fixed, groups));
        let scan = self.conditions.index.and_then(of_index).unwrap_or_else(|| Scan::of_rows(groups));
        let is_built = self.view.wait_for_index(&tables.site, scan.index).await?;
        Ok(Prepared { tables, conditions, scan, is_built })
    }
}

impl Prepared {
    fn walk(&self, within: &KeyRanges, direction: Direction) -> Walk {
        self.tables.walk(&self.scan, within, direction, self.is_built)
    }

    /// Drops the rows that do not meet the conditions, or that belong at another position.
    async fn keep_matching<P: Projection>(&self, rows: Vec<Found>) -> Result<Vec<Found>, Error> {
        let keys = if self.tables.catalog.is_personal() { self.tables.keys(&rows).await? } else { Keys::default() };
        let mut kept = Vec::with_capacity(rows.len());
        for found in rows {
            let is_sure = self.scan.is_exact && !found.was_fetched;
            let matches = |row: P| {
                self.conditions.are_met_by(found.key(), &row)
                    && self.scan.place(found.key(), &row).as_ref() == Some(&found.position)
            };
            if is_sure || keys.lend(|| codec::decode(&found.stored).map(matches))? {
                kept.push(found);
            }
        }
        Ok(kept)
    }
}
