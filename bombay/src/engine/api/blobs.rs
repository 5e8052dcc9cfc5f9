//! Uploading and reading blobs.

use std::pin::pin;

use futures_util::future::try_join_all;
use tokio::io::AsyncRead;

use crate::domain::blob::kind::invalid;
use crate::domain::blob::{Blob, BlobId, BlobStatus};
use crate::domain::key::check_id;
use crate::engine::MAX_ITEMS;
use crate::engine::command::blobs::IfMissing;
use crate::engine::context::residence::paused;
use crate::engine::journal::blob::{self, BlobRecord, Tenure};
use crate::engine::journal::timed::Loaded;
use crate::engine::tenant::databases::Site;
use crate::engine::tenant::tenancy::Tenancy;
use crate::store::blobs::content::{Content, Source};
use crate::store::blobs::{BlobReader, BlobStore};
use crate::store::port::Table;
use crate::{Error, Position};

/// A handle on the blobs of one tenant, from [`Bus::blobs`](crate::Bus::blobs). A blob that no aggregate lists is
/// [`Error::NotFound`].
///
/// ```
/// # use serde::{Deserialize, Serialize};
/// use bombay::blobs::{Blob, BlobStatus};
///
/// #[derive(Serialize, Deserialize)]
/// struct SetCover(Blob);
/// #[derive(Serialize, Deserialize)]
/// struct UploadEnded(Blob);
/// # #[derive(bombay::Event, Debug, Serialize, Deserialize)] enum BookEvent { Cover(Blob) }
/// # #[derive(Debug, Default)] struct Book { cover: Option<Blob> }
///
/// #[bombay::aggregate(name = "book", id = u32, event = BookEvent, always_exists)]
/// impl Book {
///     #[blobs(max_bytes = 1 << 20, types = ["image/*"], outcome = UploadEnded)]
///     fn cover(&self) -> Option<&Blob> {
///         self.cover.as_ref()
///     }
/// #   #[command] fn set(&self, set: SetCover) -> BookEvent { BookEvent::Cover(set.0) }
/// #   #[command] fn hear(&self, ended: UploadEnded) -> BookEvent { BookEvent::Cover(ended.0) }
/// #   #[apply] fn apply(&mut self, BookEvent::Cover(cover): &BookEvent) { self.cover = Some(cover.clone()) }
/// }
/// # #[bombay::command_bus(routes(Book: [SetCover, UploadEnded]))] struct App;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// # let app = App::open(bombay::Store::memory()).await?;
///
/// let cover = Blob::of("cover.svg", "image/svg+xml", b"<svg/>");
/// app.ask(&7, SetCover(cover.clone())).await?;
/// assert_eq!(app.blobs().upload(cover.id(), &b"<svg/>"[..]).await?.status(), BlobStatus::Uploaded);
/// # Ok(()) }
/// ```
#[derive(Clone, Copy)]
pub struct Blobs<'a>(pub(crate) &'a Tenancy);

async fn record_at(site: &Site, id: BlobId) -> Result<Option<BlobRecord>, Error> {
    Ok(Loaded::read(&site.context, &blob::key(&site.tenant, id)).await?.record)
}

impl<'a> Blobs<'a> {
    /// Streams `content` into the pending blob `id`, and returns the blob once its aggregate has heard that it is
    /// uploaded.
    ///
    /// It fails with [`Error::Invalid`] if the content is not what was declared, and the blob then stays pending. It
    /// does so too if the blob has failed, which [`get`](Self::get) then shows. After any other error, call it again.
    pub async fn upload(&self, id: BlobId, content: impl AsyncRead + Send) -> Result<Blob, Error> {
        self.put(&self.held(id).await?, &mut pin!(content)).await?;
        let blob = self.confirm(id).await?.0.blob;
        match blob.status {
            BlobStatus::Uploaded => Ok(blob),
            _ => Err(invalid(&blob, &format!("has failed: {}", blob.failure().unwrap_or("its bytes are gone")))),
        }
    }

    /// The blob `id` as it stands now.
    pub async fn get(&self, id: BlobId) -> Result<Blob, Error> {
        Ok(self.held(id).await?.blob)
    }

    /// The bytes of the blob `id`. One that is not uploaded is [`Error::NotFound`].
    pub async fn read(&self, id: BlobId) -> Result<BlobReader, Error> {
        self.content(&self.held(id).await?).await
    }

    /// The blobs that [concern](Blob::concerning) this person. It fails if there are more than 10,000.
    pub async fn concerning(&self, subject: &str) -> Result<Vec<Blob>, Error> {
        check_id(subject.as_bytes())?;
        let listing = |site: Site| async move {
            let (range, mut lookups) = (blob::concerning(&site.tenant, subject), Vec::new());
            for (key, _) in site.context.store.entries(Table::Blobs, range.clone(), MAX_ITEMS + 1).await? {
                lookups.push(record_at(&site, String::from_utf8_lossy(&key[range.from.len()..]).parse()?));
            }
            if lookups.len() > MAX_ITEMS {
                return Err(Error::TooMany(MAX_ITEMS));
            }
            let records = try_join_all(lookups).await?.into_iter().flatten();
            Ok(records.filter(|record| record.tenure == Tenure::Held).map(|record| record.blob).collect())
        };
        self.0.read(listing).await
    }

    pub(crate) fn store(&self) -> Result<&'a BlobStore, Error> {
        self.0.first.context.blob_store()
    }

    async fn record(&self, id: BlobId) -> Result<Option<BlobRecord>, Error> {
        self.0.read(|site| async move { record_at(&site, id).await }).await
    }

    pub(crate) async fn held(&self, id: BlobId) -> Result<BlobRecord, Error> {
        self.record(id).await?.filter(|record| record.tenure == Tenure::Held).ok_or(Error::NotFound)
    }

    pub(crate) async fn content(&self, record: &BlobRecord) -> Result<BlobReader, Error> {
        if !record.is(BlobStatus::Uploaded) {
            return Err(Error::NotFound);
        }
        self.store()?.objects.get(record.object()).await
    }

    /// Stores the bytes of a blob, unless its upload has ended.
    pub(crate) async fn put(&self, record: &BlobRecord, source: Source<'_>) -> Result<(), Error> {
        let (context, objects) = (&self.0.first.context, &self.store()?.objects);
        context.check_writable()?;
        if !record.is(BlobStatus::Pending) {
            return Ok(());
        } else if context.now() >= record.upload_until {
            return Err(invalid(&record.blob, "was not uploaded in time"));
        }
        objects.put(record.object(), Content::new(source, &record.blob)).await?;
        if context.now() < record.upload_until {
            return Ok(());
        }
        // An upload that was very slow may have ended after its blob was deleted, and nothing else knows of its object.
        let latest = self.record(record.blob.id).await?;
        if latest.is_none_or(|latest| latest.object != record.object || latest.tenure == Tenure::Deleting) {
            objects.delete(record.object).await?;
            return Err(Error::NotFound);
        }
        Ok(())
    }

    /// Ends the upload of a blob whose bytes have landed. One that has none yet stays pending.
    pub(crate) async fn confirm(&self, id: BlobId) -> Result<(BlobRecord, Position), Error> {
        self.0.first.context.check_writable()?;
        let confirming = |site: Site| async move {
            match Box::pin(site.node.blobs.confirm(&blob::key(&site.tenant, id), IfMissing::StayPending, None)).await {
                Err(Error::NotFound) if !site.is_current().await? => Err(paused(&site.tenant)),
                confirmed => confirmed,
            }
        };
        self.0.write(confirming).await
    }
}
