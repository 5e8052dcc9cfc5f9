//! The limits on files that pass through the service.

use crate::Error;

/// The limits on multipart requests, and on how many files pass through a service at once. Give them to
/// [`Service::upload_limits`](crate::service::Service::upload_limits).
///
/// ```
/// let limits = bombay::service::UploadLimits::default().file_bytes(20 << 20).body_bytes(50 << 20);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct UploadLimits {
    pub(in crate::service) file_bytes: u64,
    pub(in crate::service) body_bytes: u64,
    pub(in crate::service) files: usize,
    pub(in crate::service) at_once: usize,
    pub(in crate::service) downloads: usize,
}

impl Default for UploadLimits {
    fn default() -> Self {
        Self { file_bytes: 8 << 20, body_bytes: 16 << 20, files: 4, at_once: 32, downloads: 64 }
    }
}

impl UploadLimits {
    /// The size of one file of a multipart request; 8 MiB by default. It may not be above the body's.
    pub fn file_bytes(self, file_bytes: u64) -> Self {
        Self { file_bytes, ..self }
    }

    /// The size of a whole multipart request; 16 MiB by default. It may take 30 seconds for each 16 MiB of this.
    pub fn body_bytes(self, body_bytes: u64) -> Self {
        Self { body_bytes, ..self }
    }

    /// How many files one multipart request may have; 4 by default.
    pub fn files(self, files: usize) -> Self {
        Self { files, ..self }
    }

    /// How many uploads one principal may have under way at the service; 32 by default. All principals together may
    /// have half as many again. An upload that goes straight to S3 counts only while it is confirmed.
    pub fn uploads_at_once(self, uploads: usize) -> Self {
        Self { at_once: uploads.clamp(1, 1 << 24), ..self }
    }

    /// Like [`uploads_at_once`](Self::uploads_at_once), for downloads that pass through the service; 64 by default.
    pub fn downloads_at_once(self, downloads: usize) -> Self {
        Self { downloads: downloads.clamp(1, 1 << 24), ..self }
    }

    /// The limits, lowered until uploads and downloads can each hold no more than half of these `descriptors`.
    pub(in crate::service) fn within(self, descriptors: usize) -> Self {
        // A pool is one and a half shares, and an upload has its spooled files beside the one that it writes.
        let share = descriptors / 3;
        self.uploads_at_once(self.at_once.min(share / self.files.saturating_add(1)))
            .downloads_at_once(self.downloads.min(share))
    }

    pub(in crate::service) fn check(&self) -> Result<(), Error> {
        let Self { file_bytes, body_bytes, .. } = self;
        if file_bytes > body_bytes {
            return Err(Error::Wiring(format!(
                "an uploaded file may have {file_bytes} bytes, and its whole request only {body_bytes}; raise `body_bytes`"
            )));
        }
        Ok(())
    }
}
