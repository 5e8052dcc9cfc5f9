//! The flags by which `migrate` runs as the owner of a schema, for an application that has a role of its own.

use std::time::{Duration, Instant};

use clap::Args;

use super::stores::StoreFlags;
use crate::{BoxError, Error, Store};

const PAUSE: Duration = Duration::from_millis(500);

#[derive(Args)]
#[group(skip)]
pub(super) struct RoleFlags {
    /// The PostgreSQL role that `serve` logs in as. It gets the rights that it needs, and no others.
    #[arg(long, value_name = "NAME", requires = "owner_postgres", conflicts_with = "data")]
    app_role: Option<String>,
    /// With --app-role, the owner's URL, in place of --postgres.
    #[arg(long, value_name = "URL", requires = "app_role", hide_env_values = true)]
    owner_postgres: Option<String>,
    /// With --app-role, the owner's URL for each further database, in place of --database.
    #[arg(
        id = "owner_databases",
        long = "owner-database",
        value_name = "NAME=URL",
        value_delimiter = ';',
        requires = "app_role",
        hide_env_values = true
    )]
    owner_databases: Vec<String>,
    /// With --app-role, the owner's URL for the key store, if that is in PostgreSQL.
    #[arg(long, value_name = "URL", requires = "app_role", hide_env_values = true)]
    owner_keys: Option<String>,
    /// The keys' schema in that database.
    #[arg(long, value_name = "NAME", default_value = "bombay_keys")]
    keys_schema: String,
    /// With --app-role, how long to wait for the databases and for that role.
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    wait: u32,
    /// Only warns if a further database does not answer, since `serve` can start without it.
    #[arg(long)]
    pub(super) allow_unreachable: bool,
}

impl RoleFlags {
    /// The stores to migrate, by their names.
    pub(super) fn stores(&self, flags: StoreFlags) -> Result<Vec<(String, Store)>, BoxError> {
        let flags = match &self.owner_postgres {
            Some(url) => flags.with_urls(url, &self.owner_databases)?,
            None => flags,
        };
        let all = flags.all(true)?.into_iter();
        Ok(all.map(|(name, store)| (name, store.for_owner(self.app_role.clone()))).collect())
    }

    /// The key store, if that is to be migrated too.
    pub(super) fn keys(&self) -> Result<Option<Store>, BoxError> {
        let keys = self.owner_keys.as_ref().map(|url| StoreFlags::of_postgres(url, &self.keys_schema).store(true));
        Ok(keys.transpose()?.map(|keys| keys.for_owner(self.app_role.clone())))
    }

    /// Until when a database or a role that is missing is waited for.
    pub(super) fn deadline(&self) -> Instant {
        Instant::now() + Duration::from_secs(self.app_role.as_ref().map_or(0, |_| self.wait.into()))
    }
}

/// Repeats `attempt` while it fails for something that may still be on its way: the server, the database or a role.
pub(super) async fn patiently<T>(deadline: Instant, attempt: impl AsyncFn() -> Result<T, Error>) -> Result<T, Error> {
    let mut last_said = None;
    loop {
        match attempt().await {
            Err(error @ (Error::Store(_) | Error::NoStore(_))) if Instant::now() + PAUSE < deadline => {
                if last_said.replace(error.clone()).is_none_or(|said| said != error) {
                    eprintln!("waiting, since {error}");
                }
                tokio::time::sleep(PAUSE).await;
            }
            outcome => return outcome,
        }
    }
}
