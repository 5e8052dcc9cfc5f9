//! [`Blob`], the reference to a file whose bytes are kept outside the log.

pub(crate) mod kind;

use alloc::format;
use alloc::string::String;
use core::fmt::{self, Debug, Display};
use core::str::FromStr;

use bombay_runtime::platform::random_u64;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Error;

/// The name under which serde reads a [`Blob`], by which a service finds one among a type's fields.
#[cfg(feature = "service")]
pub(crate) const SERDE_NAME: &str = "bombay::Blob";

/// A reference to a file, for a command, an event or a row to hold. The file's bytes are in the bus's blob store.
///
/// A new blob is only a declaration of what will be uploaded. It can be uploaded once a `#[blobs]` method of an
/// aggregate lists it, and is deleted some time after that method has stopped listing it.
///
/// ```
/// use bombay::blobs::{Blob, BlobStatus};
///
/// let scan = Blob::of("scan.pdf", "application/pdf", b"%PDF-1.7").concerning("member-7");
/// assert_eq!((scan.size(), scan.status()), (8, BlobStatus::Pending));
/// assert!(Blob::of("a", "Text/CSV; charset=utf-8", b"").has_type("text/csv") && !scan.has_type("text/*"));
/// ```
// The fields' names are part of the stored format.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename = "bombay::Blob")]
pub struct Blob {
    pub(crate) id: BlobId,
    pub(crate) name: String,
    pub(crate) content_type: String,
    pub(crate) size: u64,
    pub(crate) sha256: String,
    pub(crate) status: BlobStatus,
    pub(crate) failure: Option<String>,
    pub(crate) subject: Option<String>,
}

/// How far a blob's upload has got.
///
/// See [`Blobs`](crate::blobs::Blobs) for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum BlobStatus {
    /// The blob has been declared, and its bytes are not confirmed yet.
    Pending,
    /// The blob store has exactly the bytes that were declared.
    Uploaded,
    /// The bytes did not come in time, or were refused. [`Blob::failure`] says which.
    Failed,
}

impl Blob {
    /// Declares a file of `size` bytes with this hash. The blob gets a random id.
    pub fn new(name: impl Into<String>, content_type: impl Into<String>, size: u64, sha256: [u8; 32]) -> Self {
        Self {
            id: BlobId::random(),
            name: name.into(),
            content_type: content_type.into(),
            size,
            sha256: hex::encode(sha256),
            status: BlobStatus::Pending,
            failure: None,
            subject: None,
        }
    }

    /// Declares a file with this `content`. The blob does not keep the content, which must still be uploaded.
    pub fn of(name: impl Into<String>, content_type: impl Into<String>, content: &[u8]) -> Self {
        Self::new(name, content_type, content.len() as u64, Sha256::digest(content).into())
    }

    /// Names the person whom the file concerns, by an id of 1 to 512 bytes. Clients are not shown this.
    #[must_use]
    pub fn concerning(self, subject: impl Into<String>) -> Self {
        Self { subject: Some(subject.into()), ..self }
    }

    /// The blob as its aggregate hears of it after the upload, for a test of that aggregate. A bus does not
    /// accept such a value as proof of an upload.
    #[must_use]
    pub fn uploaded(self) -> Self {
        Self { status: BlobStatus::Uploaded, failure: None, ..self }
    }

    /// Like [`uploaded`](Self::uploaded), for an upload that has failed for this `reason`.
    #[must_use]
    pub fn failed(self, reason: impl Into<String>) -> Self {
        Self { status: BlobStatus::Failed, failure: Some(reason.into()), ..self }
    }

    /// The blob's id, which stays the same when its status changes.
    pub fn id(&self) -> BlobId {
        self.id
    }

    /// The file's name as its uploader gave it. It is any text, and must not be used as a path.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The media type, such as `application/pdf`, as the uploader gave it. Compare it with
    /// [`has_type`](Self::has_type).
    pub fn content_type(&self) -> &str {
        &self.content_type
    }

    /// The file's length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The SHA-256 of the file, in lower-case hexadecimal.
    pub fn sha256(&self) -> &str {
        &self.sha256
    }

    /// How far the upload had got when this value was made.
    pub fn status(&self) -> BlobStatus {
        self.status
    }

    /// Why the upload has failed, if it has.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// The person whom the file concerns, if one has been named.
    pub fn subject(&self) -> Option<&str> {
        self.subject.as_deref()
    }

    /// Whether both are declarations of one file, whatever has become of its upload.
    pub(crate) fn declares_same(&self, other: &Self) -> bool {
        (&self.name, &self.content_type, self.size, &self.sha256)
            == (&other.name, &other.content_type, other.size, &other.sha256)
    }
}

/// The id of a [`Blob`] within its tenant. As text it is 32 hexadecimal digits.
///
/// See [`Blobs`](crate::blobs::Blobs) for an example.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct BlobId(pub(crate) u128);

impl BlobId {
    pub(crate) fn random() -> Self {
        Self(u128::from(random_u64()) << 64 | u128::from(random_u64()))
    }
}

impl Display for BlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl Debug for BlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl FromStr for BlobId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        u128::from_str_radix(text, 16).map(Self).map_err(|_| {
            let start = format!("{text:.64}");
            Error::Invalid(format!("{start:?} is no blob's id, which is 32 hexadecimal digits"))
        })
    }
}

impl TryFrom<String> for BlobId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<BlobId> for String {
    fn from(id: BlobId) -> Self {
        format!("{id}")
    }
}
