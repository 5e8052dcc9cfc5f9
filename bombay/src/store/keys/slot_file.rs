//! A file of slots of one size, each of which is overwritten in place. A database would keep the old bytes of a key that is
//! destroyed, in its log or until its next compaction.
//!
//! A slot is an XXH3 hash of the rest, and then CBOR and zeros. One whose hash does not match is a write that a crash has
//! cut short, and is passed over.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use crate::domain::codec;
use crate::store::durable::sync_directory;

const HASH_BYTES: usize = 8;

/// An open file, which other processes cannot change meanwhile.
pub(super) struct SlotFile {
    file: File,
    slot_bytes: usize,
}

impl SlotFile {
    /// Gives `None` if there is no such file.
    pub(super) fn for_reading(path: &Path, slot_bytes: usize) -> io::Result<Option<Self>> {
        match File::open(path) {
            Ok(file) => file.lock_shared().map(|()| Some(Self { file, slot_bytes })),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) fn for_writing(path: &Path, slot_bytes: usize) -> io::Result<Self> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.read(true).write(true).create(true).truncate(false).open(path)?;
        file.lock()?;
        if file.metadata()?.len() == 0 {
            path.parent().map_or(Ok(()), sync_directory)?;
        }
        Ok(Self { file, slot_bytes })
    }

    /// The number of the first slot after the file's last whole one.
    pub(super) fn end(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len() / self.slot_bytes as u64)
    }

    /// The `slots` whose CBOR is `wanted`, each with its number.
    pub(super) fn read<T: DeserializeOwned>(
        &mut self,
        slots: std::ops::Range<u64>,
        wanted: impl Fn(&[u8]) -> bool,
    ) -> io::Result<Vec<(u64, T)>> {
        let mut bytes = vec![0; slots.end.min(self.end()?).saturating_sub(slots.start) as usize * self.slot_bytes];
        self.file.seek(SeekFrom::Start(slots.start * self.slot_bytes as u64))?;
        self.file.read_exact(&mut bytes)?;
        let content = |(number, slot): (u64, &[u8])| {
            let (hash, content) = slot.split_first_chunk::<HASH_BYTES>()?;
            let is_whole = wanted(content) && xxh3_64(content).to_be_bytes() == *hash;
            is_whole.then(|| codec::decode(content).map(|value| (number, value)).map_err(io::Error::other))
        };
        slots.zip(bytes.chunks_exact(self.slot_bytes)).filter_map(content).collect()
    }

    /// Overwrites one slot, and returns once that is durable.
    pub(super) fn write(&mut self, number: u64, value: &impl Serialize) -> io::Result<()> {
        let mut content = codec::encode(value).map_err(io::Error::other)?;
        if content.len() > self.slot_bytes - HASH_BYTES {
            return Err(io::Error::other("an entry is too long"));
        }
        content.resize(self.slot_bytes - HASH_BYTES, 0);
        self.file.seek(SeekFrom::Start(number * self.slot_bytes as u64))?;
        self.file.write_all(&[&xxh3_64(&content).to_be_bytes()[..], &content].concat())?;
        self.sync()
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}
