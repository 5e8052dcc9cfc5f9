//! What a mirror and its source say to each other. The field names and variants are the wire format.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::domain::tenant::Tenant;
use crate::engine::consumer::projection::RowKey;
use crate::engine::integration::key_sample::KeySample;

/// The most keys whose rows one request may ask for.
pub(super) const MAX_KEYS: usize = 256;
/// The most rows that the source looks at for one page.
pub(super) const PAGE_ROWS: usize = 2_048;

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) offer: String,
    pub(super) version: u32,
    #[serde(default)]
    pub(super) key_sample: KeySample,
    /// Whether the mirror takes each tenant's rows, or only the default tenant's.
    pub(super) per_tenant: bool,
    /// From the last answer about changes. Only the source knows what it means.
    pub(super) bookmark: Option<ByteBuf>,
    pub(super) wants: Wants,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Wants {
    /// The keys of the rows that have changed since the bookmark.
    Changes(Wait),
    /// The rows with these keys, or with as many of the first as fit.
    Rows(Vec<Place>),
    /// The first rows from this key on.
    Page(Place),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Wait {
    No,
    /// For a while, if nothing has changed.
    ForChange,
    /// Until the projection has reached the present end of its log.
    ForLog,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::engine::integration) enum Reply {
    Changes {
        bookmark: ByteBuf,
        keys: Vec<Place>,
        /// If this is false, any other row may have changed too.
        complete: bool,
        /// Why the source's own rows may be out of date.
        hindrance: Option<String>,
    },
    Rows(Vec<(Place, Content)>),
    Page {
        rows: Vec<(Place, Content)>,
        /// Where the next page starts, unless this is the last.
        next: Option<Place>,
        /// The tenants whose rows the source cannot vouch for now. The mirror keeps those that it has.
        withheld: Vec<Tenant>,
    },
    /// The bookmark does not fit the source, so the mirror must ask for changes again.
    Outdated,
    /// The projection has yet to reach the end of its log.
    Building,
    /// Asking again will not help until one of the two services is changed.
    Refused(String),
}

/// A row's tenant and key.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::engine::integration) struct Place(pub(super) Tenant, #[serde(with = "serde_bytes")] pub(super) Vec<u8>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::engine::integration) enum Content {
    Row(#[serde(with = "serde_bytes")] Vec<u8>),
    Absent,
    /// Why the source cannot render the row.
    Failed(String),
}

impl Place {
    /// An upper bound on the bytes that the key takes in a frame, with what stands around it and its row.
    pub(super) fn size(&self) -> usize {
        32 + self.0.name().map_or(0, str::len) + self.1.len()
    }
}

impl Content {
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Row(row) => row.len(),
            Self::Absent => 0,
            Self::Failed(reason) => reason.len(),
        }
    }
}

impl From<Place> for RowKey {
    fn from(Place(tenant, key): Place) -> Self {
        (tenant, key)
    }
}
