//! The high-water mark: the highest position that was ever synced, kept in a file outside fjall.
//!
//! fjall mistakes damage in the middle of its journal for a torn last write, and opens with a shorter log. The mark
//! reveals that loss. It is written after each sync and is never synced itself, so it can be behind the log but never
//! ahead of it.
//!
//! The file holds the position and its checksum, 8 bytes each. It has a 17th byte while the store is open, so finding
//! that byte at the next start means that the process crashed.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use crate::Position;

const LENGTH: u64 = 16;

pub(super) struct HighWaterMark {
    file: File,
    /// Whether the last process ended without closing the store.
    pub(super) was_left_open: bool,
}

impl HighWaterMark {
    /// Opens the file and returns the position in it. That is zero if the file is new, or a power cut has left it empty
    /// or torn.
    pub(super) fn open(path: &Path) -> io::Result<(Self, Position)> {
        let (file, mut bytes) =
            (File::options().read(true).write(true).create(true).truncate(false).open(path)?, Vec::new());
        (&file).take(LENGTH).read_to_end(&mut bytes)?;
        let was_left_open = file.metadata()?.len() > LENGTH;
        file.set_len(LENGTH + 1)?;
        let checked = bytes.split_first_chunk().filter(|(position, sum)| xxh3_64(*position).to_be_bytes() == **sum);
        Ok((
            Self { file, was_left_open },
            Position::new(checked.map_or(0, |(position, _)| u64::from_be_bytes(*position))),
        ))
    }

    pub(super) fn raise(&mut self, position: Position) -> io::Result<()> {
        let position = position.get().to_be_bytes();
        self.file.rewind()?;
        self.file.write_all([position, xxh3_64(&position).to_be_bytes()].as_flattened())
    }

    pub(super) fn close(&self) {
        // If this fails, the only harm is that the next start warns of a crash.
        let _ = self.file.set_len(LENGTH);
    }
}
