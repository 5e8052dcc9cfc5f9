//! The highest position that was ever synced, kept outside fjall.
//!
//! fjall takes damage in the middle of its journal for a torn end, and opens with a shorter history.
//! The mark is written after each sync and never synced itself, so it can be behind but not ahead.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use crate::Position;

pub(super) struct Mark(File);

impl Mark {
    /// With its position, which is zero where a power cut has left the file empty or torn.
    pub(super) fn open(path: &Path) -> io::Result<(Self, Position)> {
        let (file, mut bytes) =
            (File::options().read(true).write(true).create(true).truncate(false).open(path)?, Vec::new());
        (&file).take(16).read_to_end(&mut bytes)?;
        let checked = bytes.split_first_chunk().filter(|(position, sum)| xxh3_64(*position).to_be_bytes() == **sum);
        Ok((Self(file), Position::new(checked.map_or(0, |(position, _)| u64::from_be_bytes(*position)))))
    }

    pub(super) fn raise(&mut self, position: Position) -> io::Result<()> {
        let position = position.get().to_be_bytes();
        self.0.rewind()?;
        self.0.write_all([position, xxh3_64(&position).to_be_bytes()].as_flattened())
    }
}
