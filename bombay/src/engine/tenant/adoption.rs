//! Gives the data that was stored without a tenant to a named one. It is a move within one store, with no node running.

use super::copy::{RecordCopy, copy_entries};
use super::directory::MAIN;
use super::identity;
use super::moving::{derived, visitor};
use super::purge::purge;
use super::stay::{Mode, Stay};
use crate::Error;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::Tenant;
use crate::engine::context::keyring::{ADOPTER, KEY_STORE};
use crate::engine::context::residence::{Attempt, Place, Work};
use crate::engine::journal::backfill;
use crate::store::export::refuse_unfinished_import;
use crate::store::format::Format;
use crate::store::port::{Commit, Port, Read, Table};
use crate::store::{Access, Store};

/// This key is in [`Table::Marks`], with the tenant's name, from an adoption's first commit until its last.
const ADOPTING: &[u8] = b"adopting";

impl Store {
    /// Makes all that has been stored without a tenant belong to the new [tenant](crate::Bus::tenant) `name`.
    ///
    /// No bus may have the store open. The records are copied, and get new positions. If this is interrupted, the store
    /// refuses to open until it has been called again.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let store = bombay::Store::memory();
    /// let library = Library::open(store.clone()).await?;
    /// library.ask(&Barcode(7), Shelve).await?;
    /// library.shutdown().await?;
    ///
    /// store.adopt("north").await?;
    /// let library = Library::open(bombay::Options::new(store).require_tenant()).await?;
    /// assert_eq!(library.tenant("north").history::<Book>(&Barcode(7)).await?.len(), 1);
    /// # Ok(()) }
    /// ```
    pub async fn adopt(&self, name: &str) -> Result<(), Error> {
        let tenant = Tenant::named(name)?;
        self.last_position().await?;
        let store = self.open(Access::ReadWrite).await?;
        let adopted = Box::pin(adopt(&*store, &tenant, name)).await;
        store.close().await;
        adopted
    }
}

pub(crate) async fn has_data_without_tenant(store: &dyn Read) -> Result<bool, Error> {
    // Every event has its command's idempotency record.
    for table in [Table::Claims, Table::Schedules] {
        if !store.scan(table, &Tenant::DEFAULT.range(), 1).await?.items.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(crate) async fn refuse_unfinished_adoption(store: &dyn Read) -> Result<(), Error> {
    match store.get(Table::Marks, ADOPTING).await? {
        Some(name) => {
            let name = String::from_utf8_lossy(&name);
            Err(Error::Wiring(format!(
                "the tenant {name:?} has not finished adopting the store's data; run `tenant adopt` again"
            )))
        }
        None => Ok(()),
    }
}

async fn adopt(store: &dyn Port, tenant: &Tenant, name: &str) -> Result<(), Error> {
    store.format().require(Format::Two, "a tenant")?;
    refuse_unfinished_import(store).await?;
    identity::check(store, MAIN).await?;
    let mut stay = Stay::read((0, MAIN), store, tenant).await?;
    if store.get(Table::Marks, ADOPTING).await?.as_deref() != Some(name.as_bytes()) {
        refuse_unfinished_adoption(store).await?;
        match (has_data_without_tenant(store).await?, &stay.residence) {
            (true, _) => begin(&mut stay, name).await?,
            // An earlier call may have been killed just as it ended.
            (false, Some(_)) => return Ok(()),
            (false, None) => return Err(Error::Invalid("the store has no data without a tenant".into())),
        }
    }
    let attempt = Attempt::random();
    if !matches!(stay.place(), Some(Place::Here { .. })) {
        let start =
            stay.change(Place::Elsewhere(MAIN.into()), Some(Work::Arriving(attempt)), Mode::Frozen(attempt)).await?;
        purge(tenant, &stay).await?;
        let snapshot = store.freeze().await?;
        let numbering = RecordCopy::new(&Tenant::DEFAULT, start, start).finish(&*snapshot, &stay).await?;
        copy_entries(&Tenant::DEFAULT, &*snapshot, &stay, &numbering).await?;
        stay.change(Place::Here { since: store.refresh().await?.next() }, None, Mode::Active).await?;
    }
    purge(&Tenant::DEFAULT, &stay).await?;
    let mut commit = stay.guard()?;
    commit.delete(Table::Marks, ADOPTING.into());
    Ok(store.commit(commit).await.map(drop)?)
}

/// Checks that the adoption can be made, and shuts all nodes out.
async fn begin(stay: &mut Stay<'_>, name: &str) -> Result<(), Error> {
    let store = stay.store;
    if stay.residence.is_some() {
        return Err(Error::Invalid(format!("{} exists already, and only a new one can adopt the data", stay.tenant)));
    }
    for word in [backfill::UNDER_WAY, backfill::HELD] {
        if !store.scan(Table::Marks, &KeyRange::prefix(word), 1).await?.items.is_empty() {
            return Err(Error::Invalid("a backfill has not ended; run it again first".into()));
        }
    }
    derived(store, MAIN).await?;
    let mut commit = Commit::default();
    commit.expect(Table::Marks, ADOPTING.into(), None);
    commit.put(Table::Marks, ADOPTING.into(), name.into());
    if store.get(Table::Marks, KEY_STORE).await?.is_some() {
        if store.get(Table::Marks, ADOPTER).await?.is_some() {
            return Err(Error::Invalid("only one tenant can adopt personal values, and one has".into()));
        }
        commit.put(Table::Marks, ADOPTER.into(), name.into());
    }
    let Some(leases) = store.leases() else { return Ok(store.commit(commit).await.map(drop)?) };
    // The store admits a node that is alone only if there is no other, and then admits no other.
    let heartbeat = visitor();
    leases.rearrange(&heartbeat, &[]).await?;
    let begun = match leases.renew(&heartbeat).await?.is_admitted {
        true => store.commit(commit).await.map(drop).map_err(Error::from),
        false => Err(Error::Locked("this PostgreSQL schema".into())),
    };
    leases.leave(heartbeat.node).await.and(begun)
}
