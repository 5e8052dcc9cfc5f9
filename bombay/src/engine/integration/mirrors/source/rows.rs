//! Reads and renders an offer's rows for a mirror, each where its tenant lives.

use futures_util::future::try_join_all;

use super::{MAX_CONTENT_BYTES, Reading};
use crate::Error;
use crate::domain::key_range::KeyRange;
use crate::domain::projection::check_row_key;
use crate::domain::tenant::Tenant;
use crate::engine::integration::mirrors::frame::{Content, MAX_KEYS, PAGE_ROWS, Place, Reply};
use crate::engine::panic_to_error;
use crate::engine::tenant::databases::Site;
use crate::store::port::{Page, Table};

/// The most tenants on one page. Each takes reads of its own.
const PAGE_TENANTS: usize = 64;

/// How many rows are read by key before their size is known. The rest are then read as many at once as should fit.
const FIRST_READS: usize = 8;

/// The rows of one answer.
#[derive(Default)]
struct Rendered {
    rows: Vec<(Place, Content)>,
    bytes: usize,
}

impl Rendered {
    /// Adds a row, or gives its key back if the answer is full. An empty answer has room for any row.
    fn add(&mut self, key: Place, content: Content) -> Result<(), Place> {
        self.bytes += key.size() + content.size();
        if self.bytes > MAX_CONTENT_BYTES {
            return Err(key);
        }
        self.rows.push((key, content));
        Ok(())
    }
}

impl Reading<'_> {
    pub(super) async fn rows(&self, keys: Vec<Place>) -> Result<Reply, Error> {
        if keys.len() > MAX_KEYS {
            return Err(Error::TooMany(MAX_KEYS));
        }
        keys.iter().try_for_each(|Place(_, key)| check_row_key(key))?;
        let (mut rendered, mut keys, mut count) = (Rendered::default(), &keys[..], FIRST_READS);
        while !keys.is_empty() {
            let (now, later) = keys.split_at(count.min(keys.len()));
            let stored = try_join_all(Vec::from_iter(now.iter().map(|key| self.row(key)))).await?;
            let largest = stored.iter().flatten().map(Vec::len).fold(1, usize::max);
            let added = now.iter().zip(stored).try_for_each(|(key, row)| {
                rendered.add(key.clone(), row.map_or(Content::Absent, |row| self.render(&key.1, &row)))
            });
            (keys, count) = (if added.is_ok() { later } else { &[] }, (MAX_CONTENT_BYTES / largest).max(1));
        }
        Ok(Reply::Rows(rendered.rows))
    }

    async fn row(&self, Place(tenant, key): &Place) -> Result<Option<Vec<u8>>, Error> {
        let stored = &self.offer.keys.stored(tenant, key);
        let get = move |site: Site| async move { site.context.store.get(Table::Rows, stored).await };
        Ok(self.read(tenant, get).await?.flatten())
    }

    pub(super) async fn page(&self, mut from: Place) -> Result<Reply, Error> {
        if let Some(database) = self.bookmark.databases.iter().position(|followed| followed.is_down) {
            let name = self.source.tenancy.databases.name(database);
            return Err(Error::Unavailable(format!("the database `{name}` cannot be reached, so rows may be missing")));
        }
        let (mut rendered, mut room) = (Rendered::default(), PAGE_ROWS);
        let page =
            |rows, next| Ok(Reply::Page { rows, next, withheld: self.bookmark.withheld.iter().cloned().collect() });
        for _ in 0..PAGE_TENANTS {
            let Place(tenant, key) = from;
            let prefix = self.offer.keys.stored(&tenant, &[]);
            let range = &KeyRange { from: key, until: None }.under(&prefix);
            let scan = move |site: Site| async move { site.context.store.scan(Table::Rows, range, room).await };
            let Page { items, more } =
                self.read(&tenant, scan).await?.unwrap_or(Page { items: Vec::new(), more: false });
            let place = |stored: &[u8]| Place(tenant.clone(), stored[prefix.len()..].into());
            let added = items.iter().try_for_each(|(key, row)| match self.render(&key[prefix.len()..], row) {
                Content::Absent => Ok(()),
                content => rendered.add(place(key), content),
            });
            let rest = items.last().filter(|_| more).map(|(last, _)| place(&KeyRange::after(last)));
            if let next @ Some(_) = added.err().or(rest) {
                return page(rendered.rows, next);
            }
            let Some(next) = self.tenant_after(&prefix).await? else {
                return page(rendered.rows, None);
            };
            (from, room) = (Place(next, Vec::new()), room.saturating_sub(items.len()).max(1));
        }
        page(rendered.rows, Some(from))
    }

    /// The first named tenant that has rows in any database, after the one whose rows start with `prefix`.
    async fn tenant_after(&self, prefix: &[u8]) -> Result<Option<Tenant>, Error> {
        let [_, named] = self.offer.keys.areas();
        let range = KeyRange { from: named.from.max(KeyRange::prefix(prefix).until.unwrap_or_default()), ..named };
        let nodes = (0..self.databases).filter(|_| self.is_per_tenant).map(|database| self.node(database));
        let nodes: Vec<_> = nodes.collect::<Result<_, _>>()?;
        let firsts: Vec<_> = nodes.iter().map(|node| node.context.store.scan(Table::Rows, &range, 1)).collect();
        let firsts = try_join_all(firsts).await?.into_iter().flat_map(|page| page.items);
        Ok(firsts.map(|(key, _)| self.offer.keys.split(&key).0).min())
    }

    /// Reads where `tenant` lives. It gives `None` for one that is deleted or withheld, or that the mirror does not take.
    async fn read<T, F>(&self, tenant: &Tenant, reading: impl Fn(Site) -> F) -> Result<Option<T>, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        if (!self.is_per_tenant && !tenant.is_default()) || self.bookmark.withheld.contains(tenant) {
            return Ok(None);
        }
        match self.source.tenancy.of(Ok(tenant.clone())).read(reading).await {
            Err(Error::Denied(_)) => Ok(None),
            read => read.map(Some),
        }
    }

    fn render(&self, key: &[u8], row: &[u8]) -> Content {
        match panic_to_error(|| (self.offer.render)(key, row)) {
            Ok(row) => row.map_or(Content::Absent, Content::Row),
            Err(error) => Content::Failed(format!("{:.512}", error.to_string())),
        }
    }
}
