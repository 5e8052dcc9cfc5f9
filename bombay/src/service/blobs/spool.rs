//! The files of one multipart request, kept on disk until its mutation has declared them as blobs.
//!
//! They have no names there, so they go with their request, also if the process is killed.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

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

/// A file that has been received.
pub(in crate::service) struct Spooled {
    file: Mutex<File>,
    sha256: String,
    size: u64,
    /// How many more blobs it may become. Without this bound, a small request could have it stored any number of times.
    uses: AtomicUsize,
}

pub(in crate::service) struct Spool {
    files: Vec<Spooled>,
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

    /// Keeps a file for at most `uses` blobs, and returns its SHA-256 as text.
    pub(in crate::service) async fn add(&mut self, received: Receiving, uses: usize) -> io::Result<String> {
        let Receiving { mut file, hash, size } = received;
        file.flush().await?;
        let sha256 = hex::encode(hash.finalize());
        self.files.push(Spooled { file: Mutex::new(file), sha256: sha256.clone(), size, uses: uses.into() });
        Ok(sha256)
    }

    /// Takes one use of a file with the content that `blob` declares.
    pub(in crate::service) fn take(&self, blob: &Blob) -> Option<&Spooled> {
        let mut same = self.files.iter().filter(|file| file.sha256 == blob.sha256 && file.size == blob.size);
        same.find(|file| file.uses.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok())
    }
}

impl Spooled {
    pub(in crate::service) async fn rewound(&self) -> io::Result<MutexGuard<'_, File>> {
        let mut file = self.file.lock().await;
        file.rewind().await.map(|_| file)
    }
}
