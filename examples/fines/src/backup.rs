//! `export` and `restore` for a build without the service, whose `main` would bring them.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Context;
use event_log::Place;

#[derive(clap::Args)]
pub struct Backup {
    file: PathBuf,
    #[command(flatten)]
    place: Place,
}

impl Backup {
    /// Writes under a temporary name, so that a failure leaves no partial file under the real one.
    pub async fn export(self) -> anyhow::Result<()> {
        let cannot_create = || format!("cannot create {}", self.file.display());
        let folder = self.file.parent().unwrap_or(Path::new("."));
        let partial = tempfile::Builder::new().make_in(folder, |name| File::create_new(name));
        let partial = partial.with_context(cannot_create)?;
        crate::reading(self.place.store()?, async |office| Ok(office.export(partial.as_file()).await?)).await?;
        partial.as_file().sync_all()?;
        partial.persist_noclobber(&self.file).map(drop).map_err(|failure| failure.error).with_context(cannot_create)
    }

    pub async fn restore(self) -> anyhow::Result<()> {
        let file = File::open(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?;
        Ok(self.place.store()?.import(file).await?)
    }
}
