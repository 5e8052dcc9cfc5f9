//! The bytes of an upload, checked against their declaration as they pass.
//!
//! The last of them are handed on only once all have been found right, so no store ever has the whole of a wrong file.

use std::io;

use sha2::{Digest, Sha256};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::Error;
use crate::domain::blob::Blob;
use crate::domain::blob::kind::invalid;

const PIECE_BYTES: u64 = 256 << 10;

pub(crate) type Source<'a> = &'a mut (dyn AsyncRead + Send + Unpin);

pub(crate) struct Content<'a> {
    source: Source<'a>,
    blob: &'a Blob,
    /// The bytes that are still to come. It is `None` once all have been checked.
    left: Option<u64>,
    hash: Sha256,
}

impl<'a> Content<'a> {
    pub(crate) fn new(source: Source<'a>, blob: &'a Blob) -> Self {
        Self { source, blob, left: Some(blob.size), hash: Sha256::new() }
    }

    /// The next piece, or `None` at the end. It fails with [`Error::Invalid`] if the source does, or has other bytes.
    pub(crate) async fn next(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let (Some(left), blob) = (self.left, self.blob) else { return Ok(None) };
        let is_last = left <= PIECE_BYTES;
        // At the end one byte more is asked for, to notice a source that is too long.
        let (wanted, asked) = if is_last { (left, left + 1) } else { (PIECE_BYTES, PIECE_BYTES) };
        let mut piece = Vec::with_capacity(asked as usize);
        let unread = |cause: io::Error| invalid(blob, &format!("could not be read to its end: {cause}"));
        (&mut self.source).take(asked).read_to_end(&mut piece).await.map_err(unread)?;
        if piece.len() as u64 != wanted {
            return Err(invalid(blob, &format!("does not have the {} bytes that were declared", blob.size)));
        }
        self.hash.update(&piece);
        if is_last && hex::encode(self.hash.finalize_reset()) != blob.sha256 {
            return Err(invalid(blob, "does not have the SHA-256 that was declared"));
        }
        self.left = (!is_last).then_some(left - wanted);
        Ok(Some(piece))
    }

    pub(crate) async fn into_bytes(mut self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        while let Some(piece) = self.next().await? {
            bytes.extend(piece);
        }
        Ok(bytes)
    }
}
