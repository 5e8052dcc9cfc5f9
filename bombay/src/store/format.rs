//! The formats that a store can be in.
//!
//! A new store starts in the newest format. An older store keeps its format until it is upgraded, so that the release
//! which created it can still open it. Every format includes those before it, so an upgrade rewrites no record.

use std::fmt::{self, Display};

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Format {
    One = 1,
    Two = 2,
}

impl Format {
    pub(crate) const NEWEST: Self = Self::Two;

    /// The format with this stored number, or `None` for zero. Fails if the format is newer than this release.
    pub(super) fn numbered(number: u32) -> Result<Option<Self>, Error> {
        match number {
            0 => Ok(None),
            1 => Ok(Some(Self::One)),
            2 => Ok(Some(Self::Two)),
            found => Err(Error::NewerFormat { found, supported: Self::NEWEST as u32 }),
        }
    }

    /// Fails unless a store in this format can hold `what`, which came with the format `needed`.
    pub(crate) fn require(self, needed: Self, what: &str) -> Result<(), Error> {
        if self >= needed {
            return Ok(());
        }
        Err(Error::Wiring(format!("{what} needs format {needed}, and the store is in format {self}; run `upgrade`")))
    }
}

impl Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (*self as u32).fmt(f)
    }
}
