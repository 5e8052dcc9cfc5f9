//! The JSON text of an answer. It is kept in small chunks, and its memory stays reserved until the last one is sent.

use std::io::Write;
use std::sync::Arc;

use axum::body::Bytes;
use serde::Serialize;

use crate::service::budget::{Account, Reservation, Resource};
use crate::service::problem::{Code, Problem};

/// The size of a chunk. An answer's first chunk is not counted, since its request has reserved as much.
const CHUNK_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(in crate::service) struct Text {
    chunks: Vec<Vec<u8>>,
    len: usize,
    reserved: Vec<Reservation>,
}

impl Text {
    pub(in crate::service) fn of(value: &impl Serialize) -> Self {
        let mut text = Self::default();
        text.push_json(value);
        text
    }

    pub(in crate::service) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn push(&mut self, mut bytes: &[u8]) {
        self.len += bytes.len();
        while !bytes.is_empty() {
            match self.chunks.last_mut() {
                Some(last) if last.len() < CHUNK_BYTES => {
                    let now;
                    (now, bytes) = bytes.split_at(bytes.len().min(CHUNK_BYTES - last.len()));
                    last.extend_from_slice(now);
                }
                Some(_) => self.chunks.push(Vec::with_capacity(CHUNK_BYTES)),
                None => self.chunks.push(Vec::with_capacity(256)),
            }
        }
    }

    pub(super) fn push_json(&mut self, value: &impl Serialize) {
        serde_json::to_writer(self, value).expect("an answer has only text as keys, and writing to memory cannot fail");
    }

    /// Moves `other` to the end of this text. Only a short one is copied.
    pub(super) fn append(&mut self, mut other: Self) {
        match &other.chunks[..] {
            [only] => self.push(only),
            _ => {
                self.len += other.len;
                self.chunks.append(&mut other.chunks);
            }
        }
        self.reserved.append(&mut other.reserved);
    }

    /// Reserves the memory of what has been written. `before` is the length of the other parts of the same answer.
    pub(super) fn reserve(&mut self, account: &Arc<Account>, before: usize) -> Result<(), Problem> {
        if before + self.len > account.limits().answer_bytes {
            return Err(
                Code::QueryTooComplex.because("the answer would be too large; select fewer fields or fewer rows")
            );
        }
        let counted = (before + self.len).saturating_sub(CHUNK_BYTES).min(self.len);
        let missing = counted.saturating_sub(self.reserved.iter().map(Reservation::amount).sum());
        if missing == 0 {
            return Ok(());
        }
        if self.reserved.is_empty() {
            self.reserved.push(account.reservation(Resource::Answers));
        }
        self.reserved[0].grow(missing.next_multiple_of(CHUNK_BYTES))
    }

    /// Puts a transport's framing around the text.
    pub(in crate::service) fn between(mut self, prefix: &str, suffix: &str) -> Self {
        self.push(suffix.as_bytes());
        self.len += prefix.len();
        match self.chunks.first_mut() {
            Some(first) => drop(first.splice(..0, prefix.bytes())),
            None => self.chunks.push(prefix.into()),
        }
        self
    }

    /// The memory is given back when the iterator is dropped.
    pub(in crate::service) fn into_chunks(self) -> impl ExactSizeIterator<Item = Bytes> + Send {
        let reserved = self.reserved;
        self.chunks.into_iter().map(move |chunk| {
            let _held = &reserved;
            chunk.into()
        })
    }
}

impl Write for Text {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
