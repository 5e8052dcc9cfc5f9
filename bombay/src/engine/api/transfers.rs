//! What a service needs to let its clients upload and download blobs.

use std::time::Duration;

use super::blobs::Blobs;
use crate::engine::journal::blob::BlobRecord;
use crate::store::blobs::Reached;
pub(crate) use crate::store::blobs::headers::attachment;
pub(crate) use crate::store::blobs::{SignedUrl, Transfer};
use crate::{Error, Timestamp};

/// Who makes the URLs of a blob store.
pub(crate) enum Signer<'a> {
    /// The store does, and clients go there.
    #[cfg_attr(not(feature = "s3"), expect(dead_code))]
    Store,
    /// The service does, under its own `url` if that is known. All nodes use the `key`, if the store has one.
    Service { key: Option<&'a [u8]>, url: &'a str },
}

impl<'a> Blobs<'a> {
    pub(crate) fn now(&self) -> Timestamp {
        self.0.first.context.now()
    }

    pub(crate) fn signer(&self) -> Result<Signer<'a>, Error> {
        let store = self.store()?;
        Ok(match store.objects.reached() {
            Reached::ThroughService(key) => {
                Signer::Service { key, url: store.public_url.as_deref().unwrap_or_default() }
            }
            #[cfg(feature = "s3")]
            Reached::Directly(_) => Signer::Store,
        })
    }

    /// A URL of a store that [signs](Signer::Store) its own.
    #[cfg_attr(not(feature = "s3"), expect(unused_variables))]
    pub(crate) fn sign(&self, transfer: Transfer, record: &BlobRecord, life: Duration) -> Result<SignedUrl, Error> {
        let store = self.store()?;
        match store.objects.reached() {
            Reached::ThroughService(_) => Err(Error::Wiring("this blob store signs no URLs".into())),
            #[cfg(feature = "s3")]
            Reached::Directly(bucket) => bucket.sign(transfer, record.object(), store.public_url.as_deref(), life),
        }
    }
}
