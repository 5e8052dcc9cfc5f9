//! The flags that name a service's blob store.

use std::time::Duration;

use clap::Args;

use crate::blobs::BlobStore;
use crate::{BoxError, Store};

#[derive(Args)]
#[group(skip)]
pub(super) struct BlobFlags {
    /// Where the bytes of files are kept: a directory, or the URL of an S3 bucket, whose key and region come from the
    /// AWS_ variables. With --data it is by default the folder blobs there.
    #[arg(long, value_name = "DIR|URL", hide_env_values = true)]
    blobs: Option<String>,
    /// The bucket's URL for clients, if that differs. With a directory it is this service's URL.
    #[arg(long, value_name = "URL")]
    blobs_public_url: Option<String>,
    /// How soon a declared file must be uploaded; an hour by default, and at least a minute.
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(60..))]
    blobs_upload_within: Option<u32>,
    /// How long a file is kept after it has failed or was released; a day by default, and at least a minute.
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(60..))]
    blobs_delete_after: Option<u32>,
}

impl BlobFlags {
    /// The blob store of a service whose first database is `store`, if it has one.
    pub(super) fn store(&self, store: &Store) -> Result<Option<BlobStore>, BoxError> {
        let blobs = match &self.blobs {
            #[cfg(feature = "s3")]
            Some(url) if url.contains("://") => Some(crate::blobs::S3::new(url).into()),
            #[cfg(not(feature = "s3"))]
            Some(url) if url.contains("://") => return Err(super::flags::missing("blobs URL", "s3")),
            Some(directory) => Some(BlobStore::directory(directory)),
            None => store.default_blobs(),
        };
        let time = |seconds: &Option<u32>| seconds.map(|seconds| Duration::from_secs(seconds.into()));
        Ok(blobs.map(|blobs| {
            let blobs = self.blobs_public_url.iter().fold(blobs, BlobStore::public_url);
            let blobs = time(&self.blobs_upload_within).into_iter().fold(blobs, BlobStore::upload_within);
            time(&self.blobs_delete_after).into_iter().fold(blobs, BlobStore::delete_after)
        }))
    }
}
