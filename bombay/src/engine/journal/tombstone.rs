//! The record that ends a purged stream, and the rule by which an owner's instances may be purged.
//!
//! A tombstone is appended like any event, so no version is used twice, and a writer that is behind conflicts. The records
//! before it are then deleted, oldest first. So a stream can begin above version 1, and a tombstone then follows.

use std::time::Duration;

use bombay_runtime::platform::BoxFuture;

use super::record::Body;
use crate::bus::answer::Failure;
use crate::domain::blob::BlobId;
use crate::engine::context::EngineContext;
use crate::store::port::Record;

/// The tombstone's stored name, which no event can have.
pub(crate) const NAME: &str = "(purged)";
/// What the keys from [`mark`] start with.
pub(crate) const MARKS: &[u8] = b"purged instances of ";
/// A tombstone has no payload and names no command, so it is shorter than this.
const MAX_BYTES: usize = 128;

/// Every consumer asks this of each of its records, so the body is decoded only if it has the name.
pub(crate) fn is(record: &Record) -> bool {
    is_body(&record.body)
}

pub(crate) fn is_body(body: &[u8]) -> bool {
    body.len() < MAX_BYTES
        && memchr::memchr_iter(b'(', body).any(|at| body[at..].starts_with(NAME.as_bytes()))
        && Body::decode(body).is_ok_and(|body| body.name == NAME)
}

/// The key in `Table::Marks` that says that instances of the aggregate `name` have been purged.
pub(crate) fn mark(name: &str) -> Vec<u8> {
    [MARKS, name.as_bytes()].concat()
}

/// When the instances of one aggregate, saga or workflow may be purged.
#[derive(Clone, Copy)]
pub(crate) struct PurgeRule {
    /// The age, counted from its last record, at which an instance is purged without being asked for.
    pub(crate) after: Option<Duration>,
    /// Whether this record of an instance may have ended it.
    pub(crate) may_end: fn(&Body) -> bool,
    pub(crate) check: Check,
}

/// Takes an instance's last record and its age. Fails unless it can be purged, and gives the blobs that it lists.
type Check = for<'a> fn(&'a EngineContext, &'a Record, Duration) -> BoxFuture<'a, Result<Vec<BlobId>, Failure>>;
