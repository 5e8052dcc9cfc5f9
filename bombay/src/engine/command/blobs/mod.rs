//! The life of a blob.
//!
//! 1. A command makes its aggregate list the blob. That same commit stores its record, as pending (`listing`).
//! 2. Its bytes are put into the blob store, by a client or by the bus.
//! 3. They are compared with the declaration and checked, when the uploader asks or when the time is over. The aggregate
//!    is told the outcome, and the record changes in that command's commit (`confirm`).
//! 4. Once it has failed or is listed no more, it gets a deadline. Then its object is deleted, and last its record.

mod confirm;
pub(crate) mod listing;

use bombay_runtime::platform::{BoxFuture, Shared};
use bombay_runtime::{MaybeSend, MaybeSync};

use super::effect::turns::KeyLocks;
use super::expires::Expires;
use super::swap::{Following, SwapSender};
use crate::bus::answer::Failure;
use crate::bus::stream::StreamKind;
use crate::domain::blob::kind::Terms;
use crate::domain::blob::{Blob, BlobStatus};
use crate::engine::context::EngineContext;
use crate::engine::journal::blob::{BlobRecord, Tenure};
use crate::engine::journal::timed::Loaded;
use crate::store::blobs::BlobReader;
use crate::store::port::Commit;
use crate::{EffectError, Error, Timestamp};

pub(crate) use self::confirm::IfMissing;

/// The application's check of the blobs of one kind.
pub(crate) trait Check: MaybeSend + MaybeSync {
    fn run(&self, blob: Blob, content: BlobReader) -> BoxFuture<'static, Result<(), EffectError<String>>>;
}

impl<F, Checking> Check for F
where
    F: Fn(Blob, BlobReader) -> Checking + MaybeSend + MaybeSync,
    Checking: Future<Output = Result<(), EffectError<String>>> + MaybeSend + 'static,
{
    fn run(&self, blob: Blob, content: BlobReader) -> BoxFuture<'static, Result<(), EffectError<String>>> {
        Box::pin(self(blob, content))
    }
}

/// The checks of a bus in the order in which they run, each with its kind.
pub(crate) type Checks = Vec<(Terms, Shared<dyn Check>)>;

/// The blobs of one database.
pub(crate) struct BlobKeeper {
    pub(crate) sender: Shared<SwapSender>,
    pub(crate) kinds: Vec<Terms>,
    checks: Checks,
    /// This node's confirmations of one blob take turns, so that its checks run once.
    turns: Shared<KeyLocks>,
}

impl BlobKeeper {
    pub(crate) fn new(sender: Shared<SwapSender>, kinds: Vec<Terms>, checks: Checks) -> Self {
        Self { sender, kinds, checks, turns: Shared::new(KeyLocks::new()) }
    }
}

impl Expires for BlobKeeper {
    const NAME: &'static str = "blobs";
    const NOTES: StreamKind = StreamKind::Blob;
    const NEEDS_BLOB_STORE: bool = true;

    fn context(&self) -> &Shared<EngineContext> {
        &self.sender.context
    }

    async fn expire(&self, key: &[u8], due: Timestamp, following: Following) -> Result<(), Failure> {
        let context = self.context();
        let loaded = Loaded::<BlobRecord>::read(context, key).await?;
        let Some(record) = loaded.record.clone().filter(|record| record.due == Some(due)) else { return Ok(()) };
        if record.is(BlobStatus::Pending) {
            return match self.confirm(key, IfMissing::Fail, following).await {
                // It has been released meanwhile, and so has a new deadline.
                Ok(_) | Err(Error::NotFound) => Ok(()),
                Err(error) => Err(error.into()),
            };
        }
        // This commit keeps a command from listing the blob again while its object is deleted.
        let deleting = BlobRecord { tenure: Tenure::Deleting, ..record };
        context.commit(loaded.replaced_by(Some(&deleting))?).await?;
        context.blob_store()?.objects.delete(deleting.object).await?;
        let loaded = Loaded::<BlobRecord>::read(context, key).await?;
        if loaded.record.as_ref().is_some_and(|record| record.object == deleting.object) {
            context.commit(loaded.replaced_by(None)?).await?;
        }
        Ok(())
    }

    /// The blob fails without its aggregate being told, and gets a new deadline to be deleted.
    async fn discard(&self, key: &[u8], due: Timestamp) -> Result<Commit, Error> {
        let context = self.context();
        let loaded = Loaded::<BlobRecord>::read(context, key).await?;
        let Some(mut record) = loaded.record.clone().filter(|it| it.due == Some(due)) else {
            return Ok(Commit::default());
        };
        if record.is(BlobStatus::Pending) {
            record.blob = record.blob.failed("an operator has given it up");
        }
        loaded.replaced_by(Some(&record.timed(context.now(), context.blob_store()?.delete_after)))
    }
}
