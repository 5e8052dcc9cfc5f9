//! The consumers that act on the deadlines of blobs and of accumulators. They are two, so that a blob store which is
//! down holds up no accumulator.

use bombay_runtime::platform::Shared;

use super::options::Concurrency;
use super::{Consumer, Delivery, HandleError};
use crate::bus::answer::Failure;
use crate::bus::lineage;
use crate::domain::codec;
use crate::engine::command::expires::Expires;
use crate::engine::command::swap::Antecedent;
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::timed::Fired;
use crate::store::port::Commit;
use crate::{Error, OnFailure, Position};

pub(crate) struct Expiry<K>(pub(crate) Shared<K>);

fn fired(note: &Decoded) -> Result<Fired, Error> {
    codec::decode(&note.body()?.payload)
}

impl<K: Expires> Consumer for Expiry<K> {
    type Batch = ();
    const HAS_SIDE_EFFECTS: bool = true;
    const NEEDS_OTHER_SERVICE: bool = K::NEEDS_BLOB_STORE;

    fn ordering_key(&self, record: &Decoded) -> Result<Option<Vec<u8>>, Error> {
        K::NOTES.is_of(&record.stream).then(|| Ok(fired(record)?.key)).transpose()
    }

    fn concurrency(&self, _: OnFailure) -> Option<Concurrency> {
        Some(Concurrency::always(64))
    }

    /// A later deadline of the same record does not rest on an earlier one.
    fn keeps_order(&self) -> bool {
        false
    }

    fn cannot_run(&self) -> Option<Error> {
        self.0.context().blob_store().err().filter(|_| K::NEEDS_BLOB_STORE)
    }

    async fn handle(&self, (): &mut (), Delivery { record, incarnation, .. }: &Delivery) -> Result<(), HandleError> {
        let (Fired { key, due }, metadata) = (fired(record)?, &record.body()?.metadata);
        let lineage = lineage::caused_by(record.position, metadata);
        let following = Some(Antecedent { lineage, after_hlc: metadata.hlc, incarnation: Some(*incarnation) });
        match self.0.expire(&record.tenant.key(key), due, following).await {
            Ok(()) => Ok(()),
            Err(Failure::Refused(reason)) => Err(HandleError::Unhandled(format!("its seal was refused: {reason}"))),
            // The record has changed meanwhile, so the next attempt looks at it anew.
            Err(Failure::NotSent(Error::Conflict)) => Err(HandleError::Interrupted(Error::Conflict)),
            Err(Failure::NotSent(error) | Failure::Unknown(error)) => Err(error.into()),
        }
    }

    fn finish(&self, (): &mut (), _: &mut Commit) {}

    async fn discarding(&self, position: Position, commit: &mut Commit) -> Result<(), Error> {
        let note = Decoded::new(self.0.context().store.record_at(position).await?);
        let Fired { key, due } = fired(&note)?;
        commit.merge(self.0.discard(&note.tenant.key(key), due).await?);
        Ok(())
    }
}
