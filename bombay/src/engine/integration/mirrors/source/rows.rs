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
        let mut reads = Vec::with_capacity(keys.len());
        for Place(tenant, key) in &keys {
            check_row_key(key)?;
            let get = move |site: Site| async move {
                site.context.store.get(Table::Rows, &self.offer.keys.stored(tenant, key)).await
            };
            reads.push(self.read(tenant, get));
        }
        let (stored, mut rendered) = (try_join_all(reads).await?, Rendered::default());
        let _ = keys.into_iter().zip(stored).try_for_each(|(key, row)| {
            let content = row.flatten().map_or(Content::Absent, |row| self.render(&key.1, &row));
            rendered.add(key, content)
        });
        Ok(Reply::Rows(rendered.rows))
    }

    pub(super) async fn page(&self, mut from: Place) -> Result<Reply, Error> {
        let (mut rendered, mut room) = (Rendered::default(), PAGE_ROWS);
        for _ in 0..PAGE_TENANTS {
            let Place(tenant, key) = from;
            let prefix = self.offer.keys.stored(&tenant, &[]);
            let range = &KeyRange { from: key, until: None }.under(&prefix);
            let scan = move |site: Site| async move { site.context.store.scan(Table::Rows, range, room).await };
            let page = self.read(&tenant, scan).await?.unwrap_or(Page { items: Vec::new(), more: false });
            let place = |stored: &[u8]| Place(tenant.clone(), stored[prefix.len()..].into());
            let added = page.items.iter().try_for_each(|(key, row)| match self.render(&key[prefix.len()..], row) {
                Content::Absent => Ok(()),
                content => rendered.add(place(key), content),
            });
            let rest = page.items.last().filter(|_| page.more).map(|(last, _)| place(&KeyRange::after(last)));
            if let next @ Some(_) = added.err().or(rest) {
                return Ok(Reply::Page { rows: rendered.rows, next });
            }
            let Some(next) = self.tenant_after(&prefix).await? else {
                return Ok(Reply::Page { rows: rendered.rows, next: None });
            };
            (from, room) = (Place(next, Vec::new()), room.saturating_sub(page.items.len()).max(1));
        }
        Ok(Reply::Page { rows: rendered.rows, next: Some(from) })
    }

    /// The first named tenant that has rows in any database, after the one whose rows start with `prefix`.
    async fn tenant_after(&self, prefix: &[u8]) -> Result<Option<Tenant>, Error> {
        let [_, named] = self.offer.keys.areas();
        let range = KeyRange { from: named.from.max(KeyRange::prefix(prefix).until.unwrap_or_default()), ..named };
        let nodes = if self.is_per_tenant { &self.nodes[..] } else { &[] };
        let firsts: Vec<_> = nodes.iter().map(|node| node.context.store.scan(Table::Rows, &range, 1)).collect();
        let firsts = try_join_all(firsts).await?.into_iter().flat_map(|page| page.items);
        Ok(firsts.map(|(key, _)| self.offer.keys.split(&key).0).min())
    }

    /// Reads where `tenant` lives. It gives `None` for one that has been deleted, or that the mirror does not take.
    async fn read<T, F>(&self, tenant: &Tenant, reading: impl Fn(Site) -> F) -> Result<Option<T>, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        if !self.is_per_tenant && !tenant.is_default() {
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
