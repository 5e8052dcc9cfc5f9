//! The note that says that the log has gone back, as after a restore or a failover. It stands above every position
//! that was in use before, so none of those is given to another record.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::BUS;
use super::record::Body;
use crate::bus::stream::StreamKind;
use crate::domain::codec;
use crate::store::format::Format;
use crate::store::port::Note;
use crate::{Error, Metadata, Position};

/// The payload of the note. Its field names are the stored format.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Rewind {
    /// The last position up to `seen` that still had a record.
    pub(crate) kept: Position,
    /// The position that the log had reached before it went back.
    pub(crate) seen: Position,
}

impl Rewind {
    pub(crate) fn into_note(self, metadata: Metadata) -> Result<Note, Error> {
        // The store may have gone back to before an upgrade, so the note is in the format that every release reads.
        Body::new("Rewound", codec::encode(&self)?, metadata)
            .into_note(StreamKind::Rewind.stream(BUS, b"log"), Format::One)
    }
}

impl Display for Rewind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kept, seen } = self;
        if kept < seen {
            write!(f, "the log has gone back: the records at positions {} to {seen} are lost", kept.next())
        } else {
            write!(f, "the log has gone back: records up to position {seen} are lost, and others have their positions")
        }
    }
}
