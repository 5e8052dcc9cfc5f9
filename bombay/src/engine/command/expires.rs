//! What the keepers of blobs and of accumulators have in common: records with deadlines, on which a consumer has them
//! act.

use bombay_runtime::platform::Shared;
use bombay_runtime::{MaybeSend, MaybeSync};

use super::swap::Following;
use crate::bus::answer::Failure;
use crate::bus::stream::StreamKind;
use crate::engine::context::EngineContext;
use crate::store::port::Commit;
use crate::{Error, Timestamp};

/// What keeps one kind of record with a deadline.
pub(crate) trait Expires: MaybeSend + MaybeSync + 'static {
    /// The consumer's name.
    const NAME: &'static str;
    const NOTES: StreamKind;
    /// Whether the work needs the blob store.
    const NEEDS_BLOB_STORE: bool;

    fn context(&self) -> &Shared<EngineContext>;

    /// Does what the deadline `due` of the record with this `key` was set for, unless it has another by now.
    fn expire(
        &self,
        key: &[u8],
        due: Timestamp,
        following: Following,
    ) -> impl Future<Output = Result<(), Failure>> + MaybeSend;

    /// The writes that give up a record whose deadline `due` could not be carried out.
    fn discard(&self, key: &[u8], due: Timestamp) -> impl Future<Output = Result<Commit, Error>> + MaybeSend;
}
