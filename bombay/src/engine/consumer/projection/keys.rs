//! The keys of one version of a projection, among the rows and among the index entries.
//!
//! A key is the projection's name, a byte for its *area*, the version, its tenant's prefix and then the row's own key
//! or the entry. The named tenants have an area apart from the default one, whose own keys could pass for a prefix. So
//! all of a version is two ranges, however many tenants there are.

use crate::domain::key_range::KeyRange;
use crate::domain::tenant::{self, Tenant};

const DEFAULT_AREA: u8 = 0;
const NAMED_AREA: u8 = 1;

#[derive(Clone, Copy)]
pub(crate) struct RowKeys<'a> {
    pub(crate) name: &'a str,
    pub(crate) version: u32,
}

impl<'a> RowKeys<'a> {
    pub(crate) fn new(name: &'a str, version: u32) -> Self {
        Self { name, version }
    }

    /// The version that a stored key belongs to.
    pub(crate) fn of(stored: &'a [u8]) -> Option<Self> {
        let (name, rest) = stored.split_at(stored.iter().position(|byte| *byte <= NAMED_AREA)?);
        Some(Self::new(str::from_utf8(name).ok()?, u32::from_be_bytes(*rest[1..].first_chunk()?)))
    }

    /// The stored key of a tenant's row or entry.
    pub(crate) fn stored(self, tenant: &Tenant, key: &[u8]) -> Vec<u8> {
        let area = if tenant.is_default() { DEFAULT_AREA } else { NAMED_AREA };
        [self.name.as_bytes(), &[area], &self.version.to_be_bytes(), &tenant.prefix(), key].concat()
    }

    /// Splits a stored key of this version into its tenant and the row's key or the entry.
    pub(crate) fn split(self, stored: &[u8]) -> (Tenant, &[u8]) {
        let rest = &stored[self.name.len() + 1 + size_of::<u32>()..];
        if stored[self.name.len()] == NAMED_AREA {
            (Tenant::of(rest), tenant::bare(rest))
        } else {
            (Tenant::DEFAULT, rest)
        }
    }

    /// All keys of this version, in their order.
    pub(crate) fn areas(self) -> [KeyRange; 2] {
        [DEFAULT_AREA, NAMED_AREA]
            .map(|area| KeyRange::prefix(&[self.name.as_bytes(), &[area], &self.version.to_be_bytes()].concat()))
    }
}
