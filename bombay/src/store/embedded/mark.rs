//! The highest position that was ever synced, kept outside fjall.
//!
//! fjall takes damage in the middle of its journal for a torn end, and opens with a shorter history.
//! The mark is written after each sync and never synced itself, so it can be behind but not ahead.
//! A 17th byte stands there for as long as the store is open, and so tells the next start of a crash.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use crate::Position;

const LENGTH: u64 = 16;

pub(super) struct Mark {
    file: File,
    /// Whether the last process left without closing the store.
    pub(super) was_left_open: bool,
}

impl Mark {
    /// With its position, which is zero where a power cut has left the file empty or torn.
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
        // A failure costs only a needless warning.
        let _ = self.file.set_len(LENGTH);
    }
}
