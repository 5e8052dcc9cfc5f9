//! Deletes all that belongs to a tenant from one database. It can be stopped at any point, and run again.

use super::holdings::{Holdings, Part, owns};
use super::stay::Stay;
use crate::domain::tenant::Tenant;
use crate::engine::consumer::behind::Author;
use crate::engine::context::residence::Place;
use crate::engine::journal::blob;
use crate::store::pages::LogPages;
use crate::store::port::{Commit, Record, Table};
use crate::{Error, Position};

/// Deletes what `tenant` has in the database of `stay`, for as long as that stay is unchanged. Nothing else may write
/// for the tenant there, and the log must end with a record that is not the tenant's.
pub(super) async fn purge(tenant: &Tenant, stay: &Stay<'_>) -> Result<(), Error> {
    let (store, end) = (stay.store, stay.store.refresh().await?);
    let mut holdings = Holdings::of(tenant, store).await?;
    while let Some((part, entries)) = holdings.next(store).await? {
        let mut commit = stay.guard()?;
        // A move's old copy shares its objects with the new one, so only a deletion gives them up.
        if part.table() == Table::Blobs && stay.place() == Some(&Place::Deleted) {
            entries.iter().try_for_each(|entry| blob::abandon(entry, &mut commit))?;
        }
        // A runner deletes its own marks, once it has found that nothing is left behind them.
        let is_runners = |key: &[u8]| part == Part::Behind && key.last() == Some(&(Author::Runner as u8));
        entries.into_iter().filter(|(key, _)| !is_runners(key)).for_each(|(key, _)| commit.delete(part.table(), key));
        if !commit.is_empty() {
            store.commit(commit).await?;
        }
    }
    // The records go last, since other entries refer to them.
    let mut log = LogPages::after(Position::ZERO);
    while log.last < end
        && let Some(records) = log.next(store).await?
    {
        let own = records.into_iter().filter(|record| owns(tenant, record));
        let commit =
            Commit { purged: own.map(|record| Record { body: Vec::new(), ..record }).collect(), ..stay.guard()? };
        if !commit.is_empty() {
            store.commit(commit).await?;
        }
    }
    Ok(())
}
