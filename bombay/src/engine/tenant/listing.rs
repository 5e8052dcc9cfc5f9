//! Lists the tenants, from the first database and from each one's home.

use std::time::Duration;

use bombay_runtime::platform;
use futures_util::future::join_all;

use super::directory::{Directory, MAIN, MAX_HOPS};
use crate::Error;
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::Tenant;
use crate::engine::MAX_ITEMS;
use crate::engine::context::residence::{Place, Residence, TenantCell};
use crate::store::port::Table;

/// A database that takes longer than this to tell of a tenant counts as unreachable.
const ANSWERS_WITHIN: Duration = Duration::from_secs(5);

/// A tenant, as [`Tenants::list`](crate::Tenants::list) finds it.
///
/// See [`Tenants::list`](crate::Tenants::list) for an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TenantStatus {
    /// The tenant's name.
    pub name: String,
    /// The name of the database that it lives in.
    pub database: String,
    /// Whether the tenant is active, or is being moved or deleted.
    pub state: TenantState,
}

/// Whether a tenant is active, is being moved or deleted, or cannot be reached.
///
/// See [`Tenants::list`](crate::Tenants::list) for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TenantState {
    /// The tenant is in normal use.
    Active,
    /// A move is under way. If its process has died, the tenant may be paused until the move is run again.
    Moving,
    /// Its data is being deleted. If that process has died, run the deletion again.
    Deleting,
    /// Its database has not answered.
    Unreachable,
}

impl Directory {
    /// Up to `size` tenants whose names sort after `after`. Those that have been deleted are left out.
    pub(crate) async fn list(&self, after: Option<&str>, size: usize) -> Result<Vec<TenantStatus>, Error> {
        if size > MAX_ITEMS {
            return Err(Error::TooMany(MAX_ITEMS));
        }
        let (mut range, mut found) = (TenantCell::Residence.range(), Vec::new());
        if let Some(after) = after {
            range.from = KeyRange::after(&TenantCell::Residence.key(&Tenant::named(after)?));
        }
        while found.len() < size {
            let entries = self.store(0)?.entries(Table::Tenants, range.clone(), size - found.len()).await?;
            let Some((last, _)) = entries.last() else { break };
            range.from = KeyRange::after(last);
            let mut lookups = Vec::with_capacity(entries.len());
            for (key, residence) in &entries {
                lookups.push(self.status(TenantCell::tenant_in(key)?, codec::decode(residence)?));
            }
            found.extend(join_all(lookups).await.into_iter().flatten());
        }
        Ok(found)
    }

    /// The status of the tenant that has this `residence` in the first database, unless it is gone.
    async fn status(&self, tenant: Tenant, mut residence: Residence) -> Option<TenantStatus> {
        let (mut database, mut state) = (MAIN.to_owned(), TenantState::Moving);
        for _ in 0..MAX_HOPS {
            state = match (residence.place, &residence.work) {
                (Place::Here { .. }, None) => TenantState::Active,
                (Place::Here { .. }, Some(_)) => TenantState::Moving,
                (Place::Deleted, Some(_)) => TenantState::Deleting,
                (Place::Deleted, None) => return None,
                (Place::Elsewhere(next), _) => {
                    database = next;
                    let reading = async { Residence::read(self.store(self.index_of(&database)?)?, &tenant).await };
                    match platform::timeout(ANSWERS_WITHIN, reading).await {
                        Some(Ok(Some(next))) => {
                            residence = next;
                            continue;
                        }
                        // Its creation was cut short, and its first request completes it.
                        Some(Ok(None)) => TenantState::Active,
                        _ => TenantState::Unreachable,
                    }
                }
            };
            break;
        }
        Some(TenantStatus { name: tenant.name()?.into(), database, state })
    }
}
