//! The flags that name a service's key store and its master key, and the command `rotate-key`.

use std::path::PathBuf;

use clap::Args;
use heck::ToShoutySnakeCase;

use crate::BoxError;
use crate::personal::{KeyStore, MasterKey};

#[derive(Args)]
#[group(skip)]
pub(super) struct KeyFlags {
    /// Where the keys of personal values are kept: a directory, or a PostgreSQL database. Keep it apart from the data.
    #[arg(long, value_name = "DIR|URL", hide_env_values = true)]
    keys: Option<String>,
    /// The keys' schema in that database.
    #[arg(long, value_name = "NAME", default_value = "bombay_keys")]
    keys_schema: String,
    /// The file with the master key. Without it, the key is in the variable that ends in _MASTER_KEY.
    #[arg(long, value_name = "FILE")]
    master_key_file: Option<PathBuf>,
}

impl KeyFlags {
    pub(super) fn store(&self, service: &str) -> Result<Option<KeyStore>, BoxError> {
        let Some(place) = &self.keys else { return Ok(None) };
        // The key itself is no flag, since every user of a machine can see a command line.
        let master = match &self.master_key_file {
            Some(file) => MasterKey::from_file(file),
            None => MasterKey::from_env(&format!("{service} master key").to_shouty_snake_case()),
        }?;
        Ok(Some(match place.contains("://") {
            #[cfg(feature = "postgres")]
            true => KeyStore::postgres(crate::Postgres::new(place).schema(&self.keys_schema), master),
            #[cfg(not(feature = "postgres"))]
            true => return Err(super::flags::missing("keys URL", "postgres")),
            false => KeyStore::directory(place, master),
        }))
    }

    pub(super) async fn rotate(self, service: &str) -> Result<(), BoxError> {
        let count = self.store(service)?.ok_or("name the key store with `--keys`")?.rotate().await?;
        eprintln!("{count} keys are wrapped under the first master key, and the others can go");
        Ok(())
    }
}
