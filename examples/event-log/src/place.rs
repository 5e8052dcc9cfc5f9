//! Where an example's data is.

use std::path::PathBuf;

use bombay::Store;

// A doc comment here would become the help of each command that has these flags.
#[expect(missing_docs)]
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Place {
    /// The store's directory. An import creates it if it is missing.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A PostgreSQL database, in place of a directory.
    #[arg(long, value_name = "URL")]
    postgres: Option<String>,
}

impl Place {
    /// Another directory or database, whichever this is.
    #[must_use]
    pub fn elsewhere(&self, place: &str) -> Self {
        Self { data: self.data.as_ref().map(|_| place.into()), postgres: self.postgres.as_ref().map(|_| place.into()) }
    }

    /// The store that the flags name.
    pub fn store(self) -> anyhow::Result<Store> {
        match (self.data, self.postgres) {
            (Some(directory), _) => Ok(directory.into()),
            #[cfg(feature = "postgres")]
            (None, Some(url)) => Ok(bombay::Postgres::new(url).into()),
            _ => anyhow::bail!("this build has no PostgreSQL; build it with `--features postgres`"),
        }
    }
}
