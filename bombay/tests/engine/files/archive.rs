//! A domain with files and streamed output: folders that hold scans, and notes that a scribe dictates.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bombay::accumulators::{Accumulators, Sealed};
use bombay::blobs::{Blob, BlobId, BlobStatus};
use bombay::{EffectError, Error, Never, Options, Recorded, RowError, Rows};
use serde::{Deserialize, Serialize};

pub const HOUR: Duration = Duration::from_hours(1);
pub const DAY: Duration = Duration::from_hours(24);
pub const MAX_SCAN_BYTES: u64 = 4 << 20;
pub const PDF: &str = "application/pdf";

#[derive(Serialize, Deserialize)]
pub struct Attach {
    pub files: Vec<Blob>,
}

#[derive(Serialize, Deserialize)]
pub struct Detach {
    pub file: BlobId,
}

#[derive(Serialize, Deserialize)]
pub struct UploadEnded(pub Blob);

/// A locked folder refuses new files, uploads that have succeeded, and notes.
#[derive(Serialize, Deserialize)]
pub struct Lock(pub bool);

#[derive(Serialize, Deserialize)]
pub struct Close;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub page: u32,
    pub text: String,
    pub is_abandoned: bool,
    pub has_gaps: bool,
}

pub struct Files;
pub struct Notes;

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum FolderEvent {
    Attached(Vec<Blob>),
    UploadEnded(Blob),
    Detached(BlobId),
    Locked(bool),
    Noted(Note),
    #[event(ends)]
    Closed,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("the folder is locked")]
pub struct Locked;

#[derive(Debug, Default)]
pub struct Folder {
    scans: BTreeMap<BlobId, Blob>,
    notes: Vec<Note>,
    is_locked: bool,
}

#[bombay::aggregate(name = "folder", id = String, event = FolderEvent, refusal = Locked, always_exists)]
impl Folder {
    #[blobs(max_bytes = MAX_SCAN_BYTES, types = [PDF, "text/*"], outcome = UploadEnded)]
    fn scans(&self) -> &BTreeMap<BlobId, Blob> {
        &self.scans
    }

    #[accumulator(max_bytes = 100_000, abandon_after = HOUR)]
    fn note((_, page): (String, u32), sealed: Sealed) -> Note {
        Note { page, text: sealed.text, is_abandoned: sealed.is_abandoned, has_gaps: sealed.has_gaps }
    }

    #[gate(Attach, Note)]
    fn is_open(&self) -> Result<(), Locked> {
        if self.is_locked { Err(Locked) } else { Ok(()) }
    }

    #[command]
    fn attach(&self, Attach { files }: Attach) -> FolderEvent {
        FolderEvent::Attached(files)
    }

    #[command]
    fn hear(&self, UploadEnded(file): UploadEnded) -> Result<FolderEvent, Locked> {
        if self.is_locked && file.status() == BlobStatus::Uploaded {
            Err(Locked)
        } else {
            Ok(FolderEvent::UploadEnded(file))
        }
    }

    #[command]
    fn detach(&self, Detach { file }: Detach) -> FolderEvent {
        FolderEvent::Detached(file)
    }

    #[command]
    fn lock(&self, Lock(is_locked): Lock) -> FolderEvent {
        FolderEvent::Locked(is_locked)
    }

    #[command]
    fn close(&self, _: Close) -> FolderEvent {
        FolderEvent::Closed
    }

    #[command]
    fn take_note(&self, note: Note) -> FolderEvent {
        FolderEvent::Noted(note)
    }

    #[query]
    fn files(&self, _: Files) -> Vec<Blob> {
        self.scans.values().cloned().collect()
    }

    #[query]
    fn notes(&self, _: Notes) -> Vec<Note> {
        self.notes.clone()
    }

    #[apply]
    fn apply(&mut self, event: &FolderEvent) {
        match event {
            FolderEvent::Attached(files) => self.scans.extend(files.iter().map(|file| (file.id(), file.clone()))),
            FolderEvent::UploadEnded(file) => drop(self.scans.insert(file.id(), file.clone())),
            FolderEvent::Detached(file) => drop(self.scans.remove(file)),
            FolderEvent::Locked(is_locked) => self.is_locked = *is_locked,
            FolderEvent::Noted(note) => self.notes.push(note.clone()),
            FolderEvent::Closed => {}
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Shelf {
    pub files: Vec<Blob>,
}

#[bombay::projection(name = "shelf", key = String)]
impl Shelf {
    #[on(Folder)]
    fn list(rows: &mut Rows<Self>, Recorded { id, event, .. }: &Recorded<Folder>) -> Result<(), RowError> {
        let mut files = rows.get(id)?.map(|shelf| shelf.files.clone()).unwrap_or_default();
        match event {
            FolderEvent::Attached(new) => files.extend(new.clone()),
            FolderEvent::UploadEnded(file) => {
                files.iter_mut().filter(|it| it.id() == file.id()).for_each(|it| *it = file.clone())
            }
            FolderEvent::Detached(file) => files.retain(|it| it.id() != *file),
            _ => {}
        }
        rows.insert(id, Self { files });
        Ok(())
    }
}

/// Writes the numbers below `words` to a page, one to a chunk.
#[derive(Serialize, Deserialize)]
pub struct Dictate {
    pub page: u32,
    pub words: usize,
}

pub fn words(count: usize) -> String {
    (0..count).map(|word| format!("{word} ")).collect()
}

/// Holds how many more times it fails after a chunk.
#[derive(Clone, Default)]
pub struct Scribe(pub Arc<AtomicU32>);

#[bombay::effects(name = "scribe", id = String)]
impl Scribe {
    #[effect(time_limit = HOUR)]
    async fn dictate(
        &self,
        folder: String,
        order: Dictate,
        output: &Accumulators<'_>,
    ) -> Result<(), EffectError<Never>> {
        let Some(mut note) = output.of(Folder::NOTE, &(folder, order.page)).writer().await? else { return Ok(()) };
        for word in note.chunks()..order.words {
            note.write(&format!("{word} ")).await?;
            if self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
                return Err(Error::Invalid("the pen has run dry".into()).into());
            }
        }
        note.seal().await?;
        Ok(())
    }
}

#[bombay::command_bus(
    routes(Folder: [Attach, UploadEnded, Detach, Lock, Close, Note]),
    queries(Folder: [Files, Notes]),
    effects(Scribe: [Dictate]),
    projections(Shelf),
)]
pub struct Archive;

pub async fn open(options: Options) -> Result<Archive, Error> {
    Archive::open(options, Scribe::default()).await
}

pub fn attach(file: &Blob) -> Attach {
    Attach { files: vec![file.clone()] }
}

pub fn pdf(content: &[u8]) -> Blob {
    Blob::of("scan.pdf", PDF, content)
}

pub async fn content(bus: &bombay::Bus<Archive>, file: &Blob) -> Result<Vec<u8>, Error> {
    let mut content = Vec::new();
    tokio::io::copy(&mut bus.blobs().read(file.id()).await?, &mut content).await.unwrap();
    Ok(content)
}
