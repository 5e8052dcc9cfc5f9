//! [`Writer`], which numbers and hashes the chunks of a single producer.

use alloc::string::String;

use sha2::{Digest, Sha256};

use super::handle::{Accumulation, Taken};
use crate::{Aggregate, Position};

/// Appends chunks to an accumulator, and seals it. It starts from what is there, so an effect that runs a second time
/// goes on where its first run has stopped.
///
/// See [`Accumulator`](crate::accumulators::Accumulator) for an example.
pub struct Writer<'a, A> {
    pub(super) target: Accumulation<'a, A>,
    pub(super) text: String,
    pub(super) chunks: u32,
}

impl<A: Aggregate> Writer<'_, A> {
    /// All that has been written, by this writer and before it.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// How many chunks have been written, by this writer and before it.
    pub fn chunks(&self) -> usize {
        self.chunks as usize
    }

    /// Appends a chunk, and returns once it is durable. After an error, write the same chunk again or start a new
    /// writer.
    pub async fn write(&mut self, chunk: &str) -> Taken<(), A> {
        self.target.push(self.chunks, chunk).await?;
        self.text.push_str(chunk);
        self.chunks += 1;
        Ok(())
    }

    /// Seals the accumulator, as [`Accumulation::seal`] does.
    pub async fn seal(mut self) -> Taken<Position, A> {
        if self.chunks == 0 {
            self.write("").await?;
        }
        self.target.seal(self.chunks - 1, Sha256::digest(&self.text).into()).await
    }
}
