//! Finds the database that a tenant lives in, and gives a new tenant one.
//!
//! The first database has a [`Residence`] for every tenant. It either is the tenant's home, or names a database that
//! knows more. A home says so itself, so a tenant that exists can be found while the first database is down.

use std::pin::pin;
use std::time::Duration;

use bombay_runtime::Shared;
use bombay_runtime::platform;
use futures_util::future::{Either, select, select_ok};
use xxhash_rust::xxh3::xxh3_64;

use super::stay::Stay;
use crate::domain::tenant::Tenant;
use crate::engine::context::residence::{Place, Residence, paused};
use crate::store::format::Format;
use crate::store::port::{Commit, Port};
#[cfg(feature = "service")]
use crate::store::{Access, Store};
use crate::{Error, Position};

/// The name of the first database.
pub(crate) const MAIN: &str = "main";
/// A move finishes the one before it, so a tenant is at most two databases away from the first. A longer way goes round
/// between the two databases of a move that is decided and not finished.
pub(super) const MAX_HOPS: usize = 4;
/// If the first database has not led to a tenant in this time, all others are asked too.
const FIRST_ANSWERS_WITHIN: Duration = Duration::from_millis(250);
/// A database that takes longer than this to answer gets no new tenant.
const CANDIDATE_ANSWERS_WITHIN: Duration = Duration::from_secs(2);
/// How often the creation of a tenant is tried, while other processes get in first or a store is restarted.
const ATTEMPTS: u32 = 8;

/// The databases by their names, each with its store or with why that is not open.
pub(crate) struct Directory(pub(super) Vec<(String, Opened)>);

type Opened = Result<Shared<dyn Port>, Error>;

pub(super) enum Found {
    /// The database's place among all, and the `since` of [`Place::Here`].
    Home(usize, Position),
    /// The way ends at this database, which has not heard of the tenant.
    Nothing(usize),
}

/// Has `error` name the database, where its own words would not.
pub(crate) fn in_database(name: &str, error: Error) -> Error {
    match error {
        Error::NoStore(cause) => Error::NoStore(format!("in the database `{name}`, {cause}")),
        Error::Locked(place) => Error::Locked(format!("{place} (the database `{name}`)")),
        error => error,
    }
}

pub(super) fn deleted(tenant: &Tenant) -> Error {
    Error::Denied(format!("{tenant} has been deleted"))
}

impl Directory {
    /// Opens `stores` without a bus. One that cannot be opened fails only the work that needs it.
    #[cfg(feature = "service")]
    pub(crate) async fn open(stores: Vec<(String, Store)>, writes: bool) -> Self {
        let open = async |(name, store): (String, Store)| {
            // Opening for writing would create a store that is missing.
            let opened = async {
                store.last_position().await?;
                store.open(if writes { Access::ReadWrite } else { Access::ReadOnly }).await
            }
            .await;
            let opened = opened.map_err(|error| in_database(&name, error));
            (name, opened)
        };
        let mut all = futures_util::future::join_all(stores.into_iter().map(open)).await;
        for database in 0..all.len() {
            let (name, Ok(store)) = all[database].clone() else { continue };
            let checked = match &all[0].1 {
                Ok(first) if database > 0 => super::identity::check_other(&**first, &*store, &name).await,
                _ => super::identity::check(&*store, &name).await,
            };
            if let Err(error) = checked {
                store.close().await;
                all[database].1 = Err(error);
            }
        }
        Self(all)
    }

    /// Says which further databases cannot be used, and why.
    #[cfg(feature = "service")]
    pub(crate) async fn problems(&self) -> Vec<String> {
        let unusable = self.0[1..]
            .iter()
            .filter_map(|(name, store)| Some(format!("`{name}` cannot be used: {}", store.as_ref().err()?)));
        let listed = async { super::identity::listed(self.store(0)?).await }.await.unwrap_or_default();
        let missing = listed.into_iter().filter(|name| self.index_of(name).is_err());
        unusable
            .chain(missing.map(|name| {
                format!("the database `{name}` is not given with `--database`, so any tenants in it are left out")
            }))
            .collect()
    }

    #[cfg(feature = "service")]
    pub(crate) async fn close(self) {
        for store in self.0.iter().flat_map(|(_, store)| store) {
            store.close().await;
        }
    }

    pub(super) fn index_of(&self, database: &str) -> Result<usize, Error> {
        self.0.iter().position(|(name, _)| name == database).ok_or_else(|| {
            let known: Vec<_> = self.0.iter().map(|(name, _)| &name[..]).collect();
            Error::Wiring(format!(
                "there is no database {database:.64?} among those given, which are {}",
                known.join(", ")
            ))
        })
    }

    pub(super) fn store(&self, database: usize) -> Result<&(dyn Port + 'static), Error> {
        self.0[database].1.as_deref().map_err(Error::clone)
    }

    pub(super) async fn stay<'a>(&'a self, database: usize, tenant: &'a Tenant) -> Result<Stay<'a>, Error> {
        Stay::read((database, &self.0[database].0), self.store(database)?, tenant).await
    }

    /// Follows the residences from the first database. It fails with [`Error::Paused`] in the last steps of a move.
    async fn follow(&self, tenant: &Tenant) -> Result<Found, Error> {
        let mut database = 0;
        for _ in 0..MAX_HOPS {
            match Residence::read(self.store(database)?, tenant).await?.map(|residence| residence.place) {
                Some(Place::Here { since }) => return Ok(Found::Home(database, since)),
                Some(Place::Elsewhere(name)) => database = self.index_of(&name)?,
                Some(Place::Deleted) => return Err(deleted(tenant)),
                None => return Ok(Found::Nothing(database)),
            }
        }
        Err(paused(tenant))
    }

    async fn ask_others(&self, tenant: &Tenant) -> Result<Found, Error> {
        let ask = |database| {
            Box::pin(async move {
                match Residence::read(self.store(database)?, tenant).await?.map(|residence| residence.place) {
                    Some(Place::Here { since }) => Ok(Found::Home(database, since)),
                    _ => Err(Error::NotFound),
                }
            })
        };
        let asking: Vec<_> = (1..self.0.len()).map(ask).collect();
        if asking.is_empty() {
            return Err(Error::NotFound);
        }
        select_ok(asking).await.map(|(found, _)| found)
    }

    pub(super) async fn find(&self, tenant: &Tenant) -> Result<Found, Error> {
        if self.0.len() == 1 {
            return self.follow(tenant).await;
        }
        let others = async {
            platform::sleep(FIRST_ANSWERS_WITHIN).await;
            self.ask_others(tenant).await
        };
        match select(pin!(self.follow(tenant)), pin!(others)).await {
            Either::Left((Err(error @ Error::Store(_)), others)) => others.await.map_err(|_| error),
            Either::Left((found, _)) | Either::Right((found @ Ok(_), _)) => found,
            Either::Right((Err(_), following)) => following.await,
        }
    }

    /// Finds the tenant's home. A new tenant gets one among `candidates`, or among those of them that answer.
    pub(super) async fn find_or_create(
        &self,
        tenant: &Tenant,
        candidates: &[usize],
    ) -> Result<(usize, Position), Error> {
        for attempt in 0..ATTEMPTS {
            let created = match self.find(tenant).await? {
                Found::Home(database, since) => return Ok((database, since)),
                Found::Nothing(0) => {
                    // The first database may have been restored from a backup that is older than the tenant.
                    let known = platform::timeout(FIRST_ANSWERS_WITHIN, self.ask_others(tenant)).await;
                    match known {
                        Some(Ok(Found::Home(database, _))) => self.create(tenant, database).await,
                        _ => self.create(tenant, self.choose(tenant, candidates).await).await,
                    }
                }
                Found::Nothing(database) => self.create(tenant, database).await,
            };
            match created {
                Err(Error::Conflict) => platform::sleep(Duration::from_millis(1 << attempt)).await,
                created => created?,
            }
        }
        Err(Error::Unavailable(format!("{tenant} could not be created")))
    }

    /// By rendezvous hashing, so that all nodes choose alike, and tenants spread evenly.
    async fn choose(&self, tenant: &Tenant, candidates: &[usize]) -> usize {
        let mut ranked = candidates.to_vec();
        ranked.sort_by_cached_key(|database| xxh3_64(&tenant.key(self.0[*database].0.clone().into())));
        while let Some(best) = ranked.pop() {
            if ranked.is_empty()
                || matches!(platform::timeout(CANDIDATE_ANSWERS_WITHIN, self.stay(best, tenant)).await, Some(Ok(_)))
            {
                return best;
            }
        }
        0
    }

    /// Takes the next steps in creating the tenant in `database`. It conflicts if another process has decided
    /// otherwise.
    async fn create(&self, tenant: &Tenant, database: usize) -> Result<(), Error> {
        let (mut first, mut home) = (self.stay(0, tenant).await?, self.stay(database, tenant).await?);
        [first.store, home.store].into_iter().try_for_each(|store| store.format().require(Format::Two, "a tenant"))?;
        let pointer = Place::Elsewhere(home.database.1.into());
        match first.place() {
            None if database == 0 => {}
            None => drop(first.store(pointer, None, Commit::default()).await?),
            Some(place) if *place == pointer && home.residence.is_none() => {}
            Some(_) => return Err(Error::Conflict),
        }
        if home.residence.is_none() { home.create().await } else { Ok(()) }
    }

    /// Creates the tenant in the database with this name. It fails if the tenant exists in another.
    pub(crate) async fn create_in(&self, tenant: &Tenant, database: &str) -> Result<(), Error> {
        let wanted = self.index_of(database)?;
        match self.find_or_create(tenant, &[wanted]).await? {
            (home, _) if home == wanted => Ok(()),
            (home, _) => Err(Error::Invalid(format!("{tenant} exists already, in the database `{}`", self.0[home].0))),
        }
    }
}
