//! Personal values, forgetting and purging.

mod club;
mod fixtures;
mod forgetting;
mod keys;
mod mistakes;
mod places;
mod purging;
mod service;

use bombay::Options;
use bombay::blobs::BlobStore;
use bombay::personal::KeyStore;

use self::club::{Club, Post};
use crate::site::Site;

/// A store, with all that a club needs beside it.
struct Premises {
    site: Site,
    keys: KeyStore,
    post: Post,
    blobs: tempfile::TempDir,
}

impl Premises {
    fn of(site: Site) -> Self {
        Self { site, keys: KeyStore::memory(), post: Post::default(), blobs: tempfile::tempdir().unwrap() }
    }

    fn options(&self) -> Options {
        self.site.options().keys(self.keys.clone()).blobs(BlobStore::directory(self.blobs.path())).snapshot_every(2)
    }

    async fn club(&self) -> Club {
        self.club_with(|options| options).await
    }

    async fn club_with(&self, change: impl FnOnce(Options) -> Options) -> Club {
        club::open(change(self.options()), &self.post).await.unwrap()
    }

    /// Puts a new store that is filled from `export` in the place of the present one.
    async fn restore(&mut self, export: &[u8]) {
        self.site = Site { clock: self.site.clock.clone(), ..(self.site.another)() };
        self.site.store.import(std::io::Cursor::new(export)).await.unwrap();
    }

    fn read_by_post(&self, member: &str) -> Vec<Option<String>> {
        self.post.read.lock().unwrap().get(member).cloned().unwrap_or_default()
    }
}

async fn export<B: bombay::wiring::CommandBus>(club: &bombay::Bus<B>) -> Vec<u8> {
    let mut export = Vec::new();
    club.export(&mut export).await.unwrap();
    export
}

/// The content of every file under `directory`.
fn files_in(directory: &std::path::Path) -> Vec<u8> {
    let read = |path: std::path::PathBuf| {
        if path.is_dir() { files_in(&path) } else { std::fs::read(path).unwrap_or_default() }
    };
    std::fs::read_dir(directory).unwrap().flat_map(|entry| read(entry.unwrap().path())).collect()
}

/// Whether `bytes` have `word`, in any case that a handler or an index could give it, or in hexadecimal digits.
fn has(bytes: &[u8], word: &str) -> bool {
    let cases = [word.into(), word.to_lowercase(), word.to_uppercase()];
    cases
        .iter()
        .flat_map(|it| [it.clone(), hex::encode(it)])
        .any(|it| memchr::memmem::find(bytes, it.as_bytes()).is_some())
}
