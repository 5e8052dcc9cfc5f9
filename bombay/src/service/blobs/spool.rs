//! The files of one multipart request, kept on disk until its mutation has declared them as blobs.
//!
//! They have no names there, so they go with their request, also if the process is killed.

use std::io;

use sha2::{Digest, Sha256};
use tokio::fs::File;
use tokio::io::{AsyncSeekExt, AsyncWriteExt};
use tokio::sync::{Mutex, MutexGuard};

use crate::domain::blob::Blob;
use crate::service::budget::Reservation;

/// A file that is being received.
pub(in crate::service) struct Receiving {
    file: File,
    hash: Sha256,
    pub(in crate::service) size: u64,
}

pub(in crate::service) struct Spool {
    /// Each file after its SHA-256 as text.
    files: Vec<(String, Mutex<File>)>,
    _upload: Reservation,
}

impl Receiving {
    pub(in crate::service) async fn begin() -> io::Result<Self> {
        let file = tokio::task::spawn_blocking(tempfile::tempfile).await??;
        Ok(Self { file: File::from_std(file), hash: Sha256::new(), size: 0 })
    }

    pub(in crate::service) async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hash.update(bytes);
        self.size += bytes.len() as u64;
        self.file.write_all(bytes).await
    }
}

impl Spool {
    /// The request counts as one `upload` for as long as it has its files.
    pub(in crate::service) fn new(upload: Reservation) -> Self {
        Self { files: Vec::new(), _upload: upload }
    }

    /// Keeps a file that has been received, and returns its SHA-256 as text.
    pub(in crate::service) async fn add(&mut self, Receiving { mut file, hash, .. }: Receiving) -> io::Result<String> {
        file.flush().await?;
        let sha256 = hex::encode(hash.finalize());
        self.files.push((sha256.clone(), Mutex::new(file)));
        Ok(sha256)
    }

    /// The file with the content that `blob` declares, from its start.
    pub(in crate::service) async fn content_of(&self, blob: &Blob) -> io::Result<Option<MutexGuard<'_, File>>> {
        let Some((_, file)) = self.files.iter().find(|(sha256, _)| *sha256 == blob.sha256) else { return Ok(None) };
        let mut file = file.lock().await;
        file.rewind().await.map(|_| Some(file))
    }
}
