//! Ends an upload: compares what the blob store has with the declaration, runs the application's checks, and tells the
//! aggregate.

use std::time::Duration;

use bombay_runtime::platform::{self, catch_panic_async};

use super::BlobKeeper;
use crate::bus::answer::Failure;
use crate::bus::stream;
use crate::domain::blob::kind::Terms;
use crate::domain::blob::{Blob, BlobStatus};
use crate::engine::command::expires::Expires;
use crate::engine::command::swap::{ATTEMPTS, Command, Following};
use crate::engine::journal::blob::{BlobRecord, Tenure};
use crate::engine::journal::timed::Loaded;
use crate::engine::panic_to_error;
use crate::store::blobs::Found;
use crate::{EffectError, Error, Position};

const CHECK_TIME_LIMIT: Duration = Duration::from_mins(10);

/// What becomes of a blob whose bytes have not landed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfMissing {
    StayPending,
    Fail,
}

impl BlobKeeper {
    /// Ends the upload of the blob whose record has this `key`, unless it has ended. Returns the record, and a position
    /// by which the aggregate has heard of that. It fails with [`Error::NotFound`] unless the blob is held.
    pub(crate) async fn confirm(
        &self,
        key: &[u8],
        if_missing: IfMissing,
        following: Following,
    ) -> Result<(BlobRecord, Position), Error> {
        let (context, _turn) = (self.context(), self.turns.lock(&key.into()).await?);
        for _ in 0..ATTEMPTS {
            let loaded = Loaded::<BlobRecord>::read(context, key).await?;
            let record = loaded.record.as_ref().filter(|it| it.tenure == Tenure::Held).ok_or(Error::NotFound)?;
            let ending = async {
                let outcome = if record.is(BlobStatus::Pending) { self.judge(record, if_missing).await? } else { None };
                match outcome {
                    Some(outcome) => self.tell(&loaded, record, outcome, following).await,
                    None => {
                        context.confirm(loaded.incarnation).await?;
                        Ok((record.clone(), context.store.refresh().await?))
                    }
                }
            };
            match ending.await {
                Err(Error::Conflict) => {}
                ended => return ended,
            }
        }
        Err(Error::Conflict)
    }

    fn kind_of(&self, record: &BlobRecord) -> Result<&Terms, Error> {
        let (aggregate, kind) = (stream::parts(&record.holder)?.owner, &record.kind);
        let gone = || Error::Unreadable(format!("a blob of the kind `{kind}`, which `{aggregate}` no longer has"));
        self.kinds.iter().find(|terms| record.is_of(terms)).ok_or_else(gone)
    }

    /// The blob as its upload has ended, or `None` if its bytes may still come.
    async fn judge(&self, record: &BlobRecord, if_missing: IfMissing) -> Result<Option<Blob>, Error> {
        let (objects, blob) = (&self.context().blob_store()?.objects, record.blob.clone());
        match objects.find(record.object()).await? {
            Found::Nothing if if_missing == IfMissing::StayPending => return Ok(None),
            Found::Nothing => return Ok(Some(blob.failed("it was not uploaded in time"))),
            Found::Other(how) => return Ok(Some(blob.failed(format!("it is not the file that was declared: {how}")))),
            Found::Declared => {}
        }
        for (_, check) in Vec::from_iter(self.checks.iter().filter(|(kind, _)| record.is_of(kind))) {
            let content = objects.get(record.object()).await?;
            let checking = catch_panic_async(async { check.run(blob.clone(), content).await });
            match platform::timeout(CHECK_TIME_LIMIT, checking).await.ok_or(Error::TimedOut)? {
                Ok(Ok(())) => {}
                Ok(Err(EffectError::Refused(reason))) => return Ok(Some(blob.failed(format!("{reason:.1024}")))),
                Ok(Err(EffectError::Failed(cause))) => return Err(Error::of_handler(&*cause)),
                Err(panic) => return Err(Error::Panicked(panic.to_string())),
            }
        }
        Ok(Some(blob.uploaded()))
    }

    /// Stores the `outcome` with the command that tells the aggregate. If that refuses an upload, it is told that the
    /// blob has failed, and if it refuses that too, the blob fails all the same.
    async fn tell(
        &self,
        loaded: &Loaded<BlobRecord>,
        pending: &BlobRecord,
        mut outcome: Blob,
        following: Following,
    ) -> Result<(BlobRecord, Position), Error> {
        let (context, terms, holder) = (self.context(), self.kind_of(pending)?, stream::parts(&pending.holder)?.id);
        loop {
            let keep = context.blob_store()?.delete_after;
            let ended = BlobRecord { blob: outcome.clone(), ..pending.clone() }.timed(context.now(), keep);
            let command = Command(terms.command, holder, panic_to_error(|| (terms.outcome)(outcome.clone()))?);
            match self.sender.send(command, (loaded, &ended), following).await {
                Ok(receipt) => return Ok((ended, receipt.position)),
                Err(Failure::Refused(reason)) if outcome.status == BlobStatus::Uploaded => {
                    outcome = outcome.failed(format!("{:.1024}", reason.to_string()));
                }
                Err(Failure::Refused(_)) => {
                    let position = context.commit(loaded.replaced_by(Some(&ended))?).await?;
                    return Ok((ended, position));
                }
                Err(Failure::NotSent(error) | Failure::Unknown(error)) => return Err(error),
            }
        }
    }
}
