//! What commands change beside their streams: the holders of unique values, and the records of blobs and accumulators.
//!
//! The commit expects each entry to be as it was read. So it can lose a race with the commit of another aggregate, and
//! its commands are then decided again.

use super::aggregate::Applied;
use super::blobs::listing;
use super::unique::Holders;
use crate::bus::answer::Failure;
use crate::bus::call::Call;
use crate::engine::context::EngineContext;
use crate::engine::journal::timed::Edits;
use crate::store::port::Commit;

#[derive(Default)]
pub(crate) struct SideTables {
    unique: Holders,
    records: Edits,
}

impl SideTables {
    /// Whether the command changes none of them, as most do.
    pub(super) fn are_untouched_by(call: &Call, applied: &Applied) -> bool {
        applied.unique_changes.is_empty() && applied.blob_changes.is_empty() && call.envelope().swap.is_none()
    }

    /// The entries that `calls` change, as they are after all of them. A failure has its command's index.
    pub(super) async fn after(
        &self,
        context: &EngineContext,
        calls: &[Call],
        applied: &[Applied],
    ) -> Result<Self, (usize, Failure)> {
        let (mut values, mut blobs) = (Vec::new(), Vec::new());
        for (call, applied) in calls.iter().zip(applied) {
            values.push((call.stream().clone(), &applied.unique_changes[..]));
            blobs.push((call, &applied.blob_changes[..]));
        }
        let unique = self.unique.after(&*context.store, &values).await?;
        Ok(Self { unique, records: listing::edits(context, &self.records, &blobs).await? })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.unique.is_empty() && self.records.is_empty()
    }

    pub(super) fn merge(&mut self, later: Self) {
        self.unique.merge(later.unique);
        self.records.merge(later.records);
    }

    pub(super) fn write_to(self, commit: &mut Commit) {
        self.unique.write_to(commit);
        self.records.write_to(commit);
    }
}
