//! Keys in a directory. The first ten bits of a key's id name its file, and the file `forgotten` has the list.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::Semaphore;

use super::slot_file::SlotFile;
use super::{Erasure, IfMissing, KeyTable, Slot};
use crate::Error;
use crate::domain::personal::stored::KeyId;
use crate::store::durable::create_durably;
use crate::store::port::Pending;

/// A key's slot is one sector, which a disk writes whole or not at all.
const KEY_SLOT_BYTES: usize = 512;
const LIST_SLOT_BYTES: usize = 1_024;
const LIST: &str = "forgotten";
const LIST_PAGE: u64 = 256;
/// Where the id begins in the CBOR of a key's slot, after the headers of the pair and of the id.
const ID_OFFSET: usize = 2;
/// The most files that are open at once. A further operation waits its turn.
const MAX_OPEN: usize = 16;

pub(super) struct Directory {
    path: Arc<Path>,
    turns: Semaphore,
}

fn file_of(directory: &Path, KeyId([first, second, ..]): KeyId) -> PathBuf {
    directory.join(format!("{:03x}", u16::from_be_bytes([first, second]) >> 6))
}

/// The slot of the key `id`, with its number.
fn find(file: &mut SlotFile, id: KeyId) -> io::Result<Option<(u64, Slot)>> {
    let found = file.read::<(KeyId, Slot)>(0..u64::MAX, |content| content[ID_OFFSET..].starts_with(&id.0))?.pop();
    Ok(found.map(|(number, (_, slot))| (number, slot)))
}

impl Directory {
    pub(super) async fn open(path: &Path, if_missing: IfMissing) -> Result<Self, Error> {
        let directory = Self { path: path.into(), turns: Semaphore::new(MAX_OPEN) };
        if if_missing == IfMissing::Create {
            directory.blocking(create_durably).await?;
        }
        Ok(directory)
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (_turn, path) = (self.turns.acquire().await, self.path.clone());
        let done = tokio::task::spawn_blocking(move || work(&path)).await.map_err(|_| Error::ShutDown)?;
        done.map_err(|cause| Error::Store(format!("the keys in {}: {cause}", self.path.display())))
    }
}

impl KeyTable for Directory {
    fn get(&self, id: KeyId, purpose: IfMissing) -> Pending<'_, Option<Slot>> {
        Box::pin(self.blocking(move |directory| {
            let Some(mut file) = SlotFile::for_reading(&file_of(directory, id), KEY_SLOT_BYTES)? else {
                return Ok(None);
            };
            let slot = find(&mut file, id)?.map(|(_, slot)| slot);
            // Whoever wrote the key may have been killed before its sync.
            if slot.is_some() && purpose == IfMissing::Create && cfg!(unix) {
                file.sync()?;
            }
            Ok(slot)
        }))
    }

    fn swap(&self, id: KeyId, from: Option<Slot>, to: Slot) -> Pending<'_, bool> {
        Box::pin(self.blocking(move |directory| {
            let mut file = SlotFile::for_writing(&file_of(directory, id), KEY_SLOT_BYTES)?;
            let (number, stored) = find(&mut file, id)?.unzip();
            if stored == from {
                file.write(number.unwrap_or(file.end()?), &(id, to))?;
            }
            Ok(stored == from)
        }))
    }

    fn ids(&self, first_byte: u8) -> Pending<'_, Vec<KeyId>> {
        Box::pin(self.blocking(move |directory| {
            let mut ids = Vec::new();
            for second_byte in [0x00, 0x40, 0x80, 0xC0] {
                let mut id = KeyId::default();
                id.0[..2].copy_from_slice(&[first_byte, second_byte]);
                if let Some(mut file) = SlotFile::for_reading(&file_of(directory, id), KEY_SLOT_BYTES)? {
                    ids.extend(file.read::<(KeyId, Slot)>(0..u64::MAX, |_| true)?.into_iter().map(|(_, (id, _))| id));
                }
            }
            Ok(ids)
        }))
    }

    fn append(&self, erasure: Erasure) -> Pending<'_, ()> {
        Box::pin(self.blocking(move |directory| {
            let mut file = SlotFile::for_writing(&directory.join(LIST), LIST_SLOT_BYTES)?;
            file.write(file.end()?, &erasure)
        }))
    }

    fn erasures(&self, mut after: u64) -> Pending<'_, Vec<(u64, Erasure)>> {
        Box::pin(self.blocking(move |directory| {
            let Some(mut file) = SlotFile::for_reading(&directory.join(LIST), LIST_SLOT_BYTES)? else {
                return Ok(Vec::new());
            };
            let mut page = Vec::new();
            while page.is_empty() && after < file.end()? {
                (page, after) = (file.read(after..after + LIST_PAGE, |_| true)?, after + LIST_PAGE);
            }
            Ok(page.into_iter().map(|(number, erasure)| (number + 1, erasure)).collect())
        }))
    }
}
