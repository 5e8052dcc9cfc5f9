//! The papers of an application: the documents that an officer attaches, and the letter with the decision.

use bombay::accumulators::Sealed;
use bombay::blobs::{Blob, BlobId};
use bombay::{Recorded, RowError, Rows};
use serde::{Deserialize, Serialize};

use super::loan::LoanId;
use super::retention::KEPT_FOR;

const MAX_DOCUMENTS: usize = 20;

#[derive(Serialize, Deserialize)]
pub struct Attach {
    pub file: Blob,
}

/// Bombay sends this, with the file as uploaded or failed.
#[derive(Serialize, Deserialize)]
pub struct UploadEnded(Blob);

#[derive(Serialize, Deserialize)]
pub struct Detach {
    pub file: BlobId,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct CloseDossier;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Letter {
    pub text: String,
    /// Whether its writer has stopped before the end.
    pub is_cut_short: bool,
}

#[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)]
pub enum DossierEvent {
    Attached(Blob),
    UploadEnded(Blob),
    Detached(BlobId),
    LetterSealed(Letter),
    #[event(ends)]
    Closed,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("an application may have {limit} documents")]
pub struct TooManyDocuments {
    limit: usize,
}

/// It is both the aggregate's state and the row that an officer's screen shows.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Dossier {
    pub documents: Vec<Blob>,
    pub letter: Option<Letter>,
}

#[bombay::aggregate(name = "dossier", id = LoanId, event = DossierEvent, refusal = TooManyDocuments, always_exists)]
impl Dossier {
    // ANCHOR: documents
    #[blobs(max_bytes = 20 << 20, types = ["application/pdf"], outcome = UploadEnded)]
    fn documents(&self) -> &[Blob] {
        &self.documents
    }

    #[command]
    fn attach(&self, Attach { file }: Attach) -> Result<DossierEvent, TooManyDocuments> {
        let has_room = self.documents.len() < MAX_DOCUMENTS;
        has_room.then_some(DossierEvent::Attached(file)).ok_or(TooManyDocuments { limit: MAX_DOCUMENTS })
    }

    #[command]
    fn end_upload(&self, UploadEnded(file): UploadEnded) -> DossierEvent {
        DossierEvent::UploadEnded(file)
    }
    // ANCHOR_END: documents

    #[command]
    fn detach(&self, Detach { file }: Detach) -> Option<DossierEvent> {
        self.documents.iter().any(|document| document.id() == file).then_some(DossierEvent::Detached(file))
    }

    #[accumulator(max_bytes = 20_000)]
    fn letter(_: LoanId, sealed: Sealed) -> Letter {
        Letter { text: sealed.text, is_cut_short: sealed.is_abandoned }
    }

    #[command]
    fn file_letter(&self, letter: Letter) -> DossierEvent {
        DossierEvent::LetterSealed(letter)
    }

    #[command]
    fn close(&self, _: CloseDossier) -> DossierEvent {
        DossierEvent::Closed
    }

    #[purge(after = KEPT_FOR)]
    fn may_be_purged(&self) -> Result<(), TooManyDocuments> {
        Ok(())
    }

    #[apply]
    fn apply(&mut self, event: &DossierEvent) {
        match event {
            DossierEvent::Attached(file) => self.documents.push(file.clone()),
            DossierEvent::UploadEnded(file) => {
                if let Some(document) = self.documents.iter_mut().find(|document| document.id() == file.id()) {
                    *document = file.clone();
                }
            }
            DossierEvent::Detached(file) => self.documents.retain(|document| document.id() != *file),
            DossierEvent::LetterSealed(letter) => self.letter = Some(letter.clone()),
            DossierEvent::Closed => {}
        }
    }
}

#[bombay::projection(name = "dossier", key = LoanId, partition = LoanId, purge_with = Dossier)]
impl Dossier {
    #[on(Dossier)]
    fn follow(rows: &mut Rows<Self>, Recorded { id, event, .. }: &Recorded<Dossier>) -> Result<(), RowError> {
        rows.entry(id)?.apply(event);
        Ok(())
    }
}
