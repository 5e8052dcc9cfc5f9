//! The search box: an id or its beginning, a position or a correlation id, as people paste those.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use serde::{Deserialize, Serialize};

use super::entity::{Row, id_of};
use super::entry::{Entity, Entry};
use super::{PAGE_SIZE, Queries};
use crate::bus::stream::{self, StreamKind};
use crate::domain::key::MAX_ID_BYTES;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::Tenant;
use crate::engine::journal::owners::Owner;
use crate::engine::panic_to_error;
use crate::{Error, Position};

/// The most tenants that are searched in one database, unless one is named.
const MAX_TENANTS: usize = 100;
/// A database that takes longer than this is left out.
const ANSWERS_WITHIN: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub(crate) struct SearchQuery {
    text: String,
    tenant: Option<Tenant>,
}

#[derive(Default, Serialize)]
pub(crate) struct Found {
    /// The record at the position that the text names, in the database that the console shows.
    record: Option<Entry>,
    correlation: Option<String>,
    /// Those whose whole id was given come first.
    entities: Vec<Hit>,
    rows: Vec<Row>,
    has_more: bool,
    /// What has not been searched, in words.
    gaps: Vec<String>,
}

#[derive(Serialize)]
struct Hit {
    entity: Entity,
    database: String,
    is_exact: bool,
}

/// `text` without what comes along when it is copied: spaces, invisible marks and quotes.
fn trimmed(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "\"'`“”‘’\u{200B}\u{200E}\u{200F}\u{FEFF}".contains(c))
}

/// A position, with or without a `#` and whatever a country puts between thousands.
fn position_in(text: &str) -> Option<Position> {
    let mut groups = text.trim_start_matches('#').split(|c: char| c.is_whitespace() || ",._'’".contains(c));
    let first = groups.next().filter(|first| first.bytes().all(|byte| byte.is_ascii_digit()))?;
    let digits = groups.try_fold(first.to_owned(), |all, group| (group.len() == 3).then(|| all + group))?;
    digits.parse().ok().map(Position::new)
}

/// A correlation id or a trace id: 32 hexadecimal digits, which may be grouped as a UUID or stand in a `traceparent`.
pub(super) fn hex_id(text: &str) -> Option<u128> {
    let text = trimmed(text);
    let digits = text.split('-').find(|part| part.len() == 32).map_or_else(|| text.replace('-', ""), Into::into);
    hex::decode(digits).ok()?.try_into().ok().map(u128::from_be_bytes)
}

/// What the stored ids that start with `text` may start with: the whole id, the text itself, or the bytes of a UUID.
fn prefixes(owner: &Owner, text: &str) -> BTreeSet<Vec<u8>> {
    let digits = text.replace('-', "");
    let of_uuid = digits.get(..digits.len() / 2 * 2).and_then(|even| hex::decode(even).ok());
    [id_of(owner, text).ok(), Some(text.into()), of_uuid].into_iter().flatten().filter(|it| !it.is_empty()).collect()
}

/// Searches `all` databases. `shown` is the one that the console shows.
pub(crate) async fn search(
    all: Vec<(String, Result<Queries<'_>, Error>)>,
    shown: usize,
    SearchQuery { text: pasted, tenant }: SearchQuery,
) -> Result<Found, Error> {
    let text = trimmed(&pasted);
    if pasted.len() > 4 * MAX_ID_BYTES {
        return Err(Error::InvalidId(pasted.len()));
    }
    let mut found = Found { correlation: hex_id(text).map(|id| format!("{id:032x}")), ..Found::default() };
    if let (Some(position), Ok(queries)) = (position_in(text), &all[shown].1) {
        found.record = match queries.node.record_at(position).await {
            Err(Error::NotFound) => None,
            record => Some(queries.brief(&record?).await),
        };
    }
    // An id may really have a space or a quote at its end.
    let texts = &BTreeSet::from_iter([text, &pasted].into_iter().filter(|text| !text.is_empty()));
    let searching = Vec::from_iter(all.iter().map(|(database, queries)| async {
        let searching = queries.as_ref().map_err(Error::clone)?.search_here(database, texts, tenant.clone());
        tokio::time::timeout(ANSWERS_WITHIN, searching).await.unwrap_or(Err(Error::TimedOut))
    }));
    for ((database, _), here) in all.iter().zip(join_all(searching).await) {
        let Found { entities, rows, gaps, .. } = here.unwrap_or_else(|error| Found {
            gaps: vec![format!("The database {database} was not searched: {error}")],
            ..Found::default()
        });
        found.entities.extend(entities);
        found.rows.extend(rows);
        found.gaps.extend(gaps);
    }
    found.entities.sort_by_key(|hit| !hit.is_exact);
    found.has_more = found.entities.len() > PAGE_SIZE || found.rows.len() > PAGE_SIZE;
    found.entities.truncate(PAGE_SIZE);
    found.rows.truncate(PAGE_SIZE);
    Ok(found)
}

impl Queries<'_> {
    async fn search_here(&self, database: &str, texts: &BTreeSet<&str>, only: Option<Tenant>) -> Result<Found, Error> {
        let mut found = Found::default();
        let mut tenants = match only {
            Some(tenant) => vec![tenant],
            None => [vec![Tenant::DEFAULT], self.node.tenants(MAX_TENANTS + 1).await?].concat(),
        };
        if tenants.drain(tenants.len().min(1 + MAX_TENANTS)..).len() > 0 {
            found
                .gaps
                .push(format!("Only the first {MAX_TENANTS} tenants of {database} were searched. Name a tenant."));
        }
        let owners = self.node.owners().0.iter().filter(|owner| owner.kind != StreamKind::Effect);
        for tenant in &tenants {
            // Once there is a page of them, only whole ids are still of interest.
            let limit = if found.entities.len() > PAGE_SIZE { 1 } else { PAGE_SIZE + 1 };
            let lookups = Vec::from_iter(owners.clone().map(|owner| self.ids_of(owner, tenant, texts, limit)));
            for (owner, ids) in owners.clone().zip(try_join_all(lookups).await?) {
                let hit =
                    |(id, is_exact)| Hit { entity: Entity::of(tenant, owner, id), database: database.into(), is_exact };
                found.entities.extend(ids.into_iter().map(hit));
            }
            found.rows.extend(self.rows_with_key(tenant, texts, tenant == &tenants[0]).await?);
        }
        Ok(found)
    }

    /// The ids of `owner` that start with one of `texts`, each with whether that is all of it.
    async fn ids_of(
        &self,
        owner: &Owner,
        tenant: &Tenant,
        texts: &BTreeSet<&str>,
        limit: usize,
    ) -> Result<BTreeSet<(String, bool)>, Error> {
        let mut ids = BTreeSet::new();
        for prefix in BTreeSet::from_iter(texts.iter().flat_map(|text| prefixes(owner, text))) {
            for name in self.node.stream_names(&tenant.key(owner.kind.stream(owner.name, &prefix)), limit).await? {
                let bytes = stream::parts(&name)?.id;
                let id = panic_to_error(|| Ok(self.node.owners().id_text(owner.kind, owner.name, bytes)))?;
                let is_exact = texts.iter().any(|text| id_of(owner, text).is_ok_and(|whole| whole == bytes));
                if is_exact || texts.iter().any(|text| id.to_lowercase().starts_with(&text.to_lowercase())) {
                    ids.insert((id, is_exact));
                }
            }
        }
        Ok(ids)
    }

    /// The tenant's rows whose key is one of `texts`. Those that all tenants share are found only `with_shared`.
    async fn rows_with_key(
        &self,
        tenant: &Tenant,
        texts: &BTreeSet<&str>,
        with_shared: bool,
    ) -> Result<Vec<Row>, Error> {
        let mut lookups = Vec::new();
        for catalog in self.node.catalogs().filter(|catalog| with_shared || !catalog.is_shared) {
            let keys = texts.iter().filter_map(|text| panic_to_error(|| Ok((catalog.parse_key)(text))).ok()?);
            for key in BTreeSet::from_iter(keys) {
                lookups.push(self.rows(catalog, tenant, KeyRange::only(key)));
            }
        }
        Ok(try_join_all(lookups).await?.into_iter().flatten().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_is_read_as_people_write_it() {
        for text in
            ["1234", "1,234", "#1234", "1 234", "1\u{202F}234", "1.234", "1'234", " \"1,234\"\n", "\u{FEFF}1_234"]
        {
            assert_eq!(position_in(trimmed(text)), Some(Position::new(1_234)), "{text:?}");
        }
        for text in ["", "#", "1,23", "1.5", "+1", "-1", "1,+23", "X2", "18446744073709551616"] {
            assert_eq!(position_in(text), None, "{text:?}");
        }
    }

    #[test]
    fn a_correlation_id_is_read_in_its_usual_forms() {
        let forms = [
            "4bf92f3577b34da6a3ce929d0e0e4736 ",
            "4BF92F35-77B3-4DA6-A3CE-929D0E0E4736",
            "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
        ];
        assert_eq!(forms.map(hex_id), [Some(0x4bf9_2f35_77b3_4da6_a3ce_929d_0e0e_4736); 3]);
        assert_eq!(hex_id("4bf92f35"), None);
    }
}
