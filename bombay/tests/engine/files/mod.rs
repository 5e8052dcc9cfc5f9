//! Blobs, accumulators and uploads. The tests named `garage` need `.ci/with-garage`.

use std::path::{Path, PathBuf};

use bombay::Options;
use bombay::blobs::BlobStore;

use self::archive::Archive;
use crate::site::Site;

/// A database and a blob store, into which a test can look.
pub struct Depot {
    pub site: Site,
    pub place: Place,
    _folder: Option<tempfile::TempDir>,
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub enum Place {
    Directory(PathBuf),
    /// The URL of a folder in the bucket.
    #[cfg(all(feature = "s3", feature = "cluster"))]
    Garage(String),
}

macro_rules! on_every_blob_store {
    ($(async fn $name:ident($depot:ident) $body:block)*) => {$(
        mod $name {
            use super::*;
            use $crate::files::Depot;
            use $crate::site::{Site, run};

            async fn test($depot: Depot) $body

            #[test]
            fn fjall() {
                run(async { test(Depot::in_directory(Site::fjall())).await });
            }

            #[cfg(feature = "cluster")]
            #[test]
            fn postgres() {
                run(async { test(Depot::in_directory(Site::postgres())).await });
            }

            #[cfg(all(feature = "s3", feature = "cluster"))]
            #[test]
            #[ignore = "needs .ci/with-garage"]
            fn garage() {
                run(async { test(Depot::in_garage(Site::postgres())).await });
            }
        }
    )*};
}

mod accumulators;
pub mod archive;
mod blobs;
#[cfg(all(feature = "s3", feature = "cluster"))]
mod bucket;
#[cfg(all(feature = "service", feature = "cluster"))]
mod cluster;
mod kills;
#[cfg(feature = "service")]
mod multipart;
#[cfg(feature = "service")]
mod service;
mod tenants;

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

impl Place {
    pub fn store(&self) -> BlobStore {
        match self {
            Self::Directory(folder) => BlobStore::directory(folder),
            #[cfg(all(feature = "s3", feature = "cluster"))]
            Self::Garage(url) => bombay::blobs::S3::new(url).into(),
        }
    }

    /// The names of all objects, and of what is left of unfinished ones.
    pub async fn objects(&self) -> Vec<String> {
        match self {
            Self::Directory(folder) => {
                let files = files_under(folder).into_iter().filter(|file| !file.ends_with("signing-key"));
                files.map(|file| file.strip_prefix(folder).unwrap().display().to_string()).collect()
            }
            #[cfg(all(feature = "s3", feature = "cluster"))]
            Self::Garage(url) => bucket::list(url).await,
        }
    }
}

impl Depot {
    pub fn in_directory(site: Site) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { site, place: Place::Directory(folder.path().join("new")), _folder: Some(folder) }
    }

    #[cfg(all(feature = "s3", feature = "cluster"))]
    pub fn in_garage(site: Site) -> Self {
        Self { site, place: Place::Garage(format!("{}/{:x}", bucket::url(), fastrand::u64(..))), _folder: None }
    }

    pub fn options(&self) -> Options {
        self.site.options().blobs(self.place.store())
    }

    pub async fn archive(&self) -> Archive {
        archive::open(self.options()).await.unwrap()
    }

    pub async fn count(&self) -> usize {
        self.place.objects().await.len()
    }
}
