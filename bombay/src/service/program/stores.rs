//! The flags that name a service's stores.

use std::path::PathBuf;

use clap::Args;

use super::flags::missing;
use crate::engine::tenant::directory::MAIN;
use crate::{BoxError, Store};

#[derive(Args)]
#[group(skip)]
pub(super) struct StoreFlags {
    /// The directory of the embedded store. `serve`, `migrate` and `restore` create it if it is missing.
    #[arg(long, value_name = "DIR", required_unless_present = "postgres", conflicts_with = "postgres")]
    data: Option<PathBuf>,
    /// A PostgreSQL database, in place of a directory.
    #[arg(long, value_name = "URL", hide_env_values = true)]
    postgres: Option<String>,
    /// The schema in each PostgreSQL database.
    #[arg(long, value_name = "NAME", default_value = "bombay")]
    postgres_schema: String,
    /// A further database for tenants, beside the first, which is `main`. With --data it is a directory. It can be
    /// repeated, or list several between semicolons.
    #[arg(id = "databases", long = "database", value_name = "NAME=URL", value_delimiter = ';', hide_env_values = true)]
    database: Vec<String>,
}

/// The flags of a command that works on one store.
#[derive(Args)]
pub(super) struct OneStore {
    #[command(flatten)]
    pub(super) all: StoreFlags,
    /// The database to work on, if there are several.
    #[arg(long, value_name = "NAME")]
    only: Option<String>,
}

impl StoreFlags {
    pub(super) fn of_postgres(url: &str, schema: &str) -> Self {
        Self { data: None, postgres: Some(url.into()), postgres_schema: schema.into(), database: Vec::new() }
    }

    /// The same schema behind other URLs. It fails if that would leave a database out.
    pub(super) fn with_urls(&self, first: &str, others: &[String]) -> Result<Self, BoxError> {
        let replaced = Self { database: others.into(), ..Self::of_postgres(first, &self.postgres_schema) };
        let names = |database: &[String]| -> Result<Vec<String>, BoxError> {
            let flags = Self { database: database.into(), ..Self::of_postgres(first, &self.postgres_schema) };
            Ok(flags.others(false)?.into_iter().map(|(name, _)| name).collect())
        };
        let given = names(others)?;
        match names(&self.database)?.into_iter().find(|name| !given.contains(name)) {
            Some(name) => Err(format!("the database `{name}` has no `--owner-database`").into()),
            None => Ok(replaced),
        }
    }

    /// The directory of the embedded store, if that is the store.
    #[cfg(unix)]
    pub(super) fn directory(&self) -> Option<&std::path::Path> {
        self.data.as_deref()
    }

    /// The first database.
    pub(super) fn store(&self, migrates: bool) -> Result<Store, BoxError> {
        self.store_at(None, migrates)
    }

    /// The further databases, by their names.
    pub(super) fn others(&self, migrates: bool) -> Result<Vec<(String, Store)>, BoxError> {
        let other = |flag: &String| {
            // The message leaves the value out, since that may hold a password.
            let parts = flag.split_once('=').filter(|(name, place)| !name.contains([':', ' ']) && !place.is_empty());
            let (name, place) = parts.ok_or("write `--database` as NAME=URL")?;
            Ok((name.into(), self.store_at(Some(place), migrates)?))
        };
        self.database.iter().filter(|flag| !flag.is_empty()).map(other).collect()
    }

    pub(super) fn all(&self, migrates: bool) -> Result<Vec<(String, Store)>, BoxError> {
        Ok([(MAIN.into(), self.store(migrates)?)].into_iter().chain(self.others(migrates)?).collect())
    }

    /// The first store, or one of the same kind at another `place`.
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables))]
    fn store_at(&self, place: Option<&str>, migrates: bool) -> Result<Store, BoxError> {
        match (&self.data, &self.postgres) {
            #[cfg(feature = "fjall")]
            (Some(_), _) if place.is_some_and(|place| place.contains("://")) => {
                Err("with `--data`, each `--database` is a directory".into())
            }
            #[cfg(feature = "fjall")]
            (Some(directory), _) => Ok(place.map_or(directory.as_path(), std::path::Path::new).into()),
            #[cfg(feature = "postgres")]
            (_, Some(url)) => {
                let mut postgres = crate::Postgres::new(place.unwrap_or(url)).schema(&self.postgres_schema);
                postgres.migrates = migrates;
                Ok(postgres.into())
            }
            (data, _) => Err(if data.is_some() { missing("data", "fjall") } else { missing("postgres", "postgres") }),
        }
    }
}

impl OneStore {
    pub(super) fn store(&self, migrates: bool) -> Result<Store, BoxError> {
        let mut all = self.all.all(migrates)?;
        let names = all.iter().map(|(name, _)| &name[..]).collect::<Vec<_>>().join(", ");
        all.retain(|(name, _)| self.only.as_ref().is_none_or(|only| only == name));
        match <[_; 1]>::try_from(all) {
            Ok([(_, store)]) => Ok(store),
            Err(_) => Err(format!("this command works on one database; give `--only` one of {names}").into()),
        }
    }

    /// The directory through which a running service offers exports, if it can.
    #[cfg(unix)]
    pub(super) fn directory(&self) -> Option<&std::path::Path> {
        self.all.directory().filter(|_| self.all.database.is_empty())
    }
}
