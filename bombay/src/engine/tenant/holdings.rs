//! All that belongs to one tenant in a store. An export, a move and a purge go through this list, so whatever is
//! missing here is lost by the first two and left behind by the third.

use std::collections::{BTreeSet, VecDeque};

use futures_util::future::try_join_all;

use crate::bus::stream::StreamKind;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::Tenant;
use crate::engine::command::unique::tenant_part;
use crate::engine::consumer::dead_letter::{self, StoredDeadLetter};
use crate::engine::consumer::projection::keys::RowKeys;
use crate::engine::consumer::{behind, overtaken, refusal_marks};
use crate::engine::journal::inbound::{APPLIED, PRODUCED, RECEIVED};
use crate::engine::time::due::DueEntry;
use crate::store::pages::TablePages;
use crate::store::port::{Entry, Read, Record, Table};
use crate::{Error, Position};

/// Whether `record` is the tenant's. A note about the store itself is nobody's.
pub(crate) fn owns(tenant: &Tenant, record: &Record) -> bool {
    tenant.owns(&record.stream)
        && ![StreamKind::Rewind, StreamKind::Tenant, StreamKind::Mirror].iter().any(|kind| kind.is_of(&record.stream))
}

/// Table entries of one kind.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    /// Those whose keys start with the tenant's prefix, and then with these bytes.
    Prefixed(Table, &'static [u8]),
    /// The rows or the index entries of the projection with this name and version.
    Rows(Table, String, u32),
    /// The holders under the unique rule with this id.
    Unique(Vec<u8>),
    // The entries of the following kinds lie among those of other tenants.
    Due,
    DeadLetters,
    Overtaken,
    Refusals,
    Behind,
}

impl Part {
    pub(crate) fn table(&self) -> Table {
        match self {
            Self::Prefixed(table, _) | Self::Rows(table, ..) => *table,
            Self::Unique(_) => Table::Unique,
            Self::Due => Table::Due,
            Self::DeadLetters => Table::DeadLetters,
            Self::Overtaken | Self::Refusals | Self::Behind => Table::Marks,
        }
    }

    /// What the keys of the tenant's entries start with.
    pub(crate) fn prefix(&self, tenant: &Tenant) -> Vec<u8> {
        match self {
            Self::Prefixed(_, word) => tenant.key(word.to_vec()),
            Self::Rows(_, name, version) => RowKeys::new(name, *version).stored(tenant, &[]),
            Self::Unique(rule) => [rule, tenant_part(&tenant.prefix())].concat(),
            Self::Due | Self::DeadLetters => Vec::new(),
            Self::Overtaken => overtaken::PREFIX.into(),
            Self::Refusals => refusal_marks::PREFIX.into(),
            Self::Behind => behind::PREFIX.into(),
        }
    }

    fn range(&self, tenant: &Tenant) -> KeyRange {
        if matches!(self, Self::Prefixed(_, [])) { tenant.range() } else { KeyRange::prefix(&self.prefix(tenant)) }
    }

    /// The position of the record that the entry with this key is about, if the key has one.
    pub(super) fn position_in(&self, key: &[u8]) -> Option<Position> {
        match self {
            Self::DeadLetters | Self::Overtaken => dead_letter::parse_key(key).ok().map(|(_, position)| position),
            Self::Refusals => refusal_marks::parse_key(key).map(|(position, _)| position),
            _ => None,
        }
    }

    async fn is_of(&self, tenant: &Tenant, store: &dyn Read, (key, value): &Entry) -> Result<bool, Error> {
        Ok(match self {
            Self::Prefixed(..) | Self::Rows(..) | Self::Unique(_) => true,
            Self::Due => DueEntry::parse(key).is_some_and(|due| tenant.owns(due.subject())),
            Self::DeadLetters => StoredDeadLetter::decode(value)?.tenant == *tenant,
            Self::Behind => key.splitn(2, |byte| *byte == 0).nth(1).is_some_and(|rest| tenant.owns(rest)),
            Self::Overtaken | Self::Refusals => {
                let position = self.position_in(key).unwrap_or_default();
                let record = store.log(position.previous(), 1).await?.items.pop();
                record.is_some_and(|record| record.position == position && owns(tenant, &record))
            }
        })
    }
}

/// Goes through a tenant's table entries, page by page.
pub(crate) struct Holdings<'a> {
    tenant: &'a Tenant,
    parts: VecDeque<(Part, TablePages)>,
}

impl<'a> Holdings<'a> {
    pub(crate) async fn of(tenant: &'a Tenant, store: &dyn Read) -> Result<Self, Error> {
        // The default tenant's marks have no prefix to tell them from those about the store.
        let marks: &[&[u8]] = if tenant.is_default() { &[RECEIVED, PRODUCED, APPLIED] } else { &[&[]] };
        let prefixed =
            [Table::Claims, Table::Snapshots, Table::Schedules, Table::Workflows, Table::Blobs, Table::Accumulators];
        // A mark of a refusal is swept away unless its record is a dead letter or overtaken, so those come before it.
        let scattered = [Part::Due, Part::DeadLetters, Part::Overtaken, Part::Refusals, Part::Behind];
        let parts = (scattered.into_iter())
            .chain(prefixed.map(|table| Part::Prefixed(table, &[])))
            .chain(marks.iter().map(|word| Part::Prefixed(Table::Marks, word)))
            .chain(groups(store).await?);
        let pages = |part: Part| (part.clone(), TablePages::of(part.table(), part.range(tenant)));
        Ok(Self { tenant, parts: parts.map(pages).collect() })
    }

    /// The next entries, which may be none although more follow.
    pub(crate) async fn next(&mut self, store: &dyn Read) -> Result<Option<(Part, Vec<Entry>)>, Error> {
        while let Some((part, pages)) = self.parts.front_mut() {
            if let Some(entries) = pages.next(store).await? {
                let checks: Vec<_> = entries.iter().map(|entry| part.is_of(self.tenant, store, entry)).collect();
                let are_own = try_join_all(checks).await?;
                let own = entries.into_iter().zip(are_own).filter_map(|(entry, is_own)| is_own.then_some(entry));
                return Ok(Some((part.clone(), own.collect())));
            }
            self.parts.pop_front();
        }
        Ok(None)
    }
}

/// A part for each version of a projection and each unique rule that has entries. It takes one read to find each.
pub(crate) async fn groups(store: &dyn Read) -> Result<BTreeSet<Part>, Error> {
    let mut parts = BTreeSet::new();
    for table in [Table::Rows, Table::Indexes, Table::Unique] {
        let mut next = Some(Vec::new());
        while let Some(from) = next.take()
            && let Some((key, _)) = store.scan(table, &KeyRange { from, until: None }, 1).await?.items.pop()
        {
            let damaged = || Error::Unreadable(format!("the key `{}`", key.escape_ascii()));
            let (part, range) = if table == Table::Unique {
                let rule = key.first_chunk::<8>().ok_or_else(damaged)?;
                (Part::Unique(rule.into()), KeyRange::prefix(rule))
            } else {
                let keys = RowKeys::of(&key).ok_or_else(damaged)?;
                let area = keys.areas().into_iter().find(|area| key.starts_with(&area.from)).ok_or_else(damaged)?;
                (Part::Rows(table, keys.name.into(), keys.version), area)
            };
            parts.insert(part);
            next = range.until;
        }
    }
    Ok(parts)
}
