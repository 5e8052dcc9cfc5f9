//! Tenants, and the prefix that keeps their streams and keys apart.
//!
//! A named tenant's prefix is the byte `FF`, its name and a zero. The default tenant has none, so a program without
//! tenants stores no trace of them. A stream name or key without its prefix is *bare*. Stored values refer to streams
//! only by bare names, so they cannot reach into another tenant, and stay right when their tenant is given a name.

#[cfg(not(feature = "std"))]
use alloc::boxed::Box as Name;
use alloc::format;
use alloc::string::String;
#[cfg(feature = "std")]
use alloc::sync::Arc as Name;
use alloc::vec::Vec;
use core::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::error::Error;
use super::key_range::KeyRange;

/// No stream name or key that can have a prefix starts with this byte otherwise, and no text holds it.
const MARK: u8 = 0xFF;
const MAX_NAME_BYTES: usize = 128;

/// A tenant: the default one, or one with a valid name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "Option<String>", into = "Option<String>")]
pub(crate) struct Tenant(Option<Name<str>>);

impl Tenant {
    pub(crate) const DEFAULT: Self = Self(None);

    pub(crate) fn named(name: &str) -> Result<Self, Error> {
        if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control) {
            return Ok(Self(Some(name.into())));
        }
        let (start, rule) = (format!("{name:.64}"), "bytes of text with no control character");
        Err(Error::Invalid(format!("{start:?} is no tenant's name, which is 1 to {MAX_NAME_BYTES} {rule}")))
    }

    /// The tenant whose prefix `key` starts with.
    pub(crate) fn of(key: &[u8]) -> Self {
        Self(name_in(key).map(|name| String::from_utf8_lossy(name).as_ref().into()))
    }

    pub(crate) fn name(&self) -> Option<&str> {
        self.0.as_deref()
    }

    pub(crate) fn is_default(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn prefix(&self) -> Vec<u8> {
        self.name().map_or_else(Vec::new, |name| [&[MARK], name.as_bytes(), &[0]].concat())
    }

    /// Puts the tenant's prefix in front of `bare`.
    pub(crate) fn key(&self, bare: Vec<u8>) -> Vec<u8> {
        self.name().map(|name| [&[MARK], name.as_bytes(), &[0], &bare].concat()).unwrap_or(bare)
    }

    pub(crate) fn owns(&self, key: &[u8]) -> bool {
        name_in(key) == self.name().map(str::as_bytes)
    }

    /// The keys of the tenant, in a table whose keys start with their tenants' prefixes.
    pub(crate) fn range(&self) -> KeyRange {
        match self.0 {
            Some(_) => KeyRange::prefix(&self.prefix()),
            None => KeyRange { from: Vec::new(), until: Some([MARK].into()) },
        }
    }
}

/// Splits `key` into its tenant's prefix and the bare rest.
pub(crate) fn split(key: &[u8]) -> (&[u8], &[u8]) {
    key.split_at(name_in(key).map_or(0, |name| name.len() + 2))
}

pub(crate) fn bare(key: &[u8]) -> &[u8] {
    split(key).1
}

/// The name of the tenant whose prefix `key` starts with, unless that is the default one.
pub(crate) fn name_in(key: &[u8]) -> Option<&[u8]> {
    let rest = key.strip_prefix(&[MARK])?;
    Some(&rest[..rest.iter().position(|byte| *byte == 0)?])
}

/// A key about `stream` in the same tenant: its prefix, then `word`, and then the bare stream name.
pub(crate) fn about(word: &[u8], stream: &[u8]) -> Vec<u8> {
    let (prefix, bare) = split(stream);
    [prefix, word, bare].concat()
}

impl Display for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => write!(f, "the tenant {name:?}"),
            None => f.write_str("the default tenant"),
        }
    }
}

impl TryFrom<Option<String>> for Tenant {
    type Error = Error;

    fn try_from(name: Option<String>) -> Result<Self, Error> {
        name.map_or(Ok(Self::DEFAULT), |name| Self::named(&name))
    }
}

impl From<Tenant> for Option<String> {
    fn from(tenant: Tenant) -> Self {
        tenant.name().map(Into::into)
    }
}
