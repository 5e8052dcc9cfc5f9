//! The record of a blob in [`Table::Blobs`], and the ways in which it may change.
//!
//! The record is stored before any byte of the blob, and deleted after the last. So the blob store never has an object
//! that no record knows of.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::BUS;
use super::timed::{self, Timed};
use crate::bus::stream::{self, StreamKind};
use crate::domain::blob::kind::Terms;
use crate::domain::blob::{Blob, BlobId, BlobStatus};
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::{self, Tenant};
use crate::store::blobs::{DEFAULT_KEEP, Object, ObjectName};
use crate::store::port::{Commit, Entry, Read, Table};
use crate::{Error, Timestamp};

/// After the tenant's prefix, a record's key is this byte and the blob's id as text.
const BY_ID: u8 = b'b';
/// An entry with no value that leads from a person to a blob: this byte, the subject's length, the subject and the id.
const BY_SUBJECT: u8 = b's';

/// The fields and variants here are the stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BlobRecord {
    /// When the upload's time is over, or the blob is to be deleted. Only one that is uploaded and held has none.
    pub(crate) due: Option<Timestamp>,
    pub(crate) blob: Blob,
    pub(crate) object: ObjectName,
    /// The bare stream of the aggregate instance that lists the blob or last did, and the name of its kind there.
    #[serde(with = "serde_bytes")]
    pub(crate) holder: Vec<u8>,
    pub(crate) kind: String,
    pub(crate) tenure: Tenure,
    /// The principal on whose behalf the blob was declared.
    pub(crate) uploader: Option<String>,
    /// No URL for the upload is valid after this.
    pub(crate) upload_until: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Tenure {
    Held,
    /// No instance lists the blob. Any may list it again.
    Released,
    /// Its object may be gone, so it can never be listed again.
    Deleting,
}

impl Timed for BlobRecord {
    const TABLE: Table = Table::Blobs;
}

impl BlobRecord {
    pub(crate) fn object(&self) -> Object<'_> {
        Object { name: self.object, blob: &self.blob }
    }

    /// Whether the blob is listed, or last was, under this kind.
    pub(crate) fn is_of(&self, kind: &Terms) -> bool {
        self.kind == kind.name && stream::parts(&self.holder).is_ok_and(|holder| holder.owner == kind.aggregate)
    }

    /// Whether the blob is held, and has this `status`.
    pub(crate) fn is(&self, status: BlobStatus) -> bool {
        self.tenure == Tenure::Held && self.blob.status == status
    }

    /// The record with the deadline that follows from its state. A blob that is of no use is kept for the time `keep`,
    /// counted from when no upload can begin any more.
    pub(crate) fn timed(self, now: Timestamp, keep: Duration) -> Self {
        let due = match (self.tenure, self.blob.status) {
            (Tenure::Held, BlobStatus::Pending) => Some(self.upload_until),
            (Tenure::Held, BlobStatus::Uploaded) => None,
            _ => Some(now.max(self.upload_until) + keep),
        };
        Self { due, ..self }
    }
}

pub(crate) fn key(tenant: &Tenant, id: BlobId) -> Vec<u8> {
    tenant.key([&[BY_ID], id.to_string().as_bytes()].concat())
}

/// The id as text, if `key` is that of a record.
pub(crate) fn id_in(key: &[u8]) -> Option<&[u8]> {
    tenant::bare(key).strip_prefix(&[BY_ID])
}

/// Whether one of the table's first entries is a blob that is held and uploaded, so that the blob store cannot be
/// empty.
pub(crate) async fn any_is_uploaded(store: &dyn Read) -> Result<bool, Error> {
    let entries = store.entries(Table::Blobs, KeyRange::default(), 1_024).await?;
    let mut records = entries.iter().filter_map(|(_, value)| codec::decode::<BlobRecord>(value).ok());
    Ok(records.any(|record| record.is(BlobStatus::Uploaded)))
}

fn subject_prefix(subject: &str) -> Vec<u8> {
    [&[BY_SUBJECT], &(subject.len() as u16).to_be_bytes()[..], subject.as_bytes()].concat()
}

/// The key of the entry that leads from its subject to the record which is stored under `key` as `value`.
pub(super) fn key_by_subject(key: &[u8], value: &[u8]) -> Option<Vec<u8>> {
    let subject = codec::decode::<BlobRecord>(value).ok()?.blob.subject?;
    Some([tenant::split(key).0, &subject_prefix(&subject), id_in(key)?].concat())
}

/// The entries of the blobs that concern `subject`. What follows `from` in each key is a blob's id as text.
pub(crate) fn concerning(tenant: &Tenant, subject: &str) -> KeyRange {
    KeyRange::prefix(&tenant.key(subject_prefix(subject)))
}

/// The bare stream and the name of the note that the deadline of the record with this `key` has come.
pub(super) fn subject_of_note(key: &[u8]) -> (Vec<u8>, &'static str) {
    (StreamKind::Blob.stream(BUS, id_in(key).unwrap_or_default()), "due")
}

/// Adds to `commit` a record of no tenant by which the object of a deleted tenant's `entry` gets deleted. It has
/// nothing of the file but the object's name, and waits only for an upload that may still be under way.
pub(crate) fn abandon((own_key, value): &Entry, commit: &mut Commit) -> Result<(), Error> {
    if id_in(own_key).is_none() {
        return Ok(());
    }
    let BlobRecord { object, upload_until, .. } = codec::decode(value)?;
    let record = BlobRecord {
        due: Some(upload_until + DEFAULT_KEEP),
        blob: Blob { id: object.0, ..Blob::of("", "", &[]) },
        object,
        holder: Vec::new(),
        kind: String::new(),
        tenure: Tenure::Deleting,
        uploader: None,
        upload_until,
    };
    timed::replace(Table::Blobs, key(&Tenant::DEFAULT, object.0), None, Some(codec::encode(&record)?), commit);
    Ok(())
}
