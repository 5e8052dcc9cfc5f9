//! The handles through which an application pushes, seals and reads chunks. The engine does the work, behind
//! [`Chunks`].

use alloc::vec::Vec;
use core::marker::PhantomData;

use bombay_runtime::platform::BoxFuture;
use bombay_runtime::{MaybeSend, MaybeSync};

use super::writer::Writer;
use super::{Accumulator, AccumulatorError, AccumulatorState, Progress, Terms};
use crate::domain::codec;
use crate::domain::key::id_bytes;
use crate::{Aggregate, Error, Key, Position, Target};

/// One accumulator of one tenant: its declaration, and its encoded key.
#[derive(Clone, Copy)]
pub(crate) struct Address<'a> {
    pub(crate) terms: &'a Terms,
    pub(crate) key: &'a [u8],
}

/// An [`AccumulatorError`] whose refusal is still encoded.
pub(crate) type Rejection = AccumulatorError<Vec<u8>>;

/// Whether a read returns at once, or waits until there is a chunk or a seal.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfNothing {
    Return,
    Wait,
}

/// The accumulators of one tenant.
pub(crate) trait Chunks: MaybeSend + MaybeSync {
    fn push<'a>(&'a self, at: Address<'a>, sequence: u32, chunk: &'a str) -> BoxFuture<'a, Result<(), Rejection>>;

    fn seal<'a>(&'a self, at: Address<'a>, last: u32, sha256: [u8; 32]) -> BoxFuture<'a, Result<Position, Rejection>>;

    fn read<'a>(&'a self, at: Address<'a>, from: u32, if_nothing: IfNothing) -> BoxFuture<'a, Result<Progress, Error>>;
}

/// The accumulators of one tenant. `Bus::accumulators` gives them, and an effect's handler gets those of its command's
/// tenant by taking `&Accumulators` last.
///
/// See [`Accumulator`] for an example.
#[derive(Clone, Copy)]
pub struct Accumulators<'a>(pub(crate) &'a dyn Chunks);

impl<'a> Accumulators<'a> {
    /// The text with this `key`, such as `of(Loan::LETTER, &loan)`. It need not have a chunk yet.
    pub fn of<A: Aggregate, K: Key>(&self, accumulator: Accumulator<A, K>, key: &K) -> Accumulation<'a, A> {
        Accumulation { chunks: self.0, terms: accumulator.terms, key: id_bytes(key), aggregate: PhantomData }
    }
}

/// The chunks of one accumulator under one key, for the aggregate `A`.
///
/// ```
/// # use book::*;
/// # use bombay::accumulators::{Accumulation, AccumulatorState};
/// # async fn example(summary: Accumulation<'_, Book>) -> Result<(), bombay::Error> {
/// // Print the text as it arrives.
/// let mut next = 0;
/// loop {
///     let progress = summary.wait(next).await?;
///     print!("{}", progress.text);
///     if progress.state != AccumulatorState::Open {
///         break;
///     }
///     next = progress.next;
/// }
/// # Ok(()) }
/// ```
pub struct Accumulation<'a, A> {
    chunks: &'a dyn Chunks,
    terms: Terms,
    key: Result<Vec<u8>, Error>,
    aggregate: PhantomData<fn() -> A>,
}

pub(super) type Taken<T, A> = Result<T, AccumulatorError<<A as Target>::Refusal>>;

impl<'a, A: Aggregate> Accumulation<'a, A> {
    fn address(&self) -> Result<Address<'_>, Error> {
        Ok(Address { terms: &self.terms, key: self.key.as_ref().map_err(Error::clone)? })
    }

    /// Stores the chunk with this `sequence` number, which counts from 0, and returns once it is durable. Chunks may
    /// come in any order and from any node. The same chunk again is a repeat, and changes nothing.
    pub async fn push(&self, sequence: u32, chunk: &str) -> Taken<(), A> {
        self.chunks.push(self.address()?, sequence, chunk).await.map_err(typed::<A>)
    }

    /// Ends the text, and sends it to the aggregate in the accumulator's command. `last` is the last chunk's sequence
    /// number, and `sha256` the hash of all chunks joined. Returns the position of the aggregate's latest event.
    ///
    /// The accumulator is sealed in that command's own commit, or not at all.
    pub async fn seal(&self, last: u32, sha256: [u8; 32]) -> Taken<Position, A> {
        self.chunks.seal(self.address()?, last, sha256).await.map_err(typed::<A>)
    }

    /// The chunks from the sequence number `from` on, up to the first gap.
    pub async fn read(&self, from: u32) -> Result<Progress, Error> {
        self.chunks.read(self.address()?, from, IfNothing::Return).await
    }

    /// Like [`read`](Self::read), but waits until there is such a chunk, or a seal.
    pub async fn wait(&self, from: u32) -> Result<Progress, Error> {
        self.chunks.read(self.address()?, from, IfNothing::Wait).await
    }

    /// A writer that goes on after the chunks that are there, or `None` if the accumulator has been sealed.
    pub async fn writer(self) -> Result<Option<Writer<'a, A>>, Error> {
        let Progress { text, next, state, .. } = self.read(0).await?;
        Ok((state == AccumulatorState::Open).then_some(Writer { target: self, text, chunks: next }))
    }
}

fn typed<A: Aggregate>(rejection: Rejection) -> AccumulatorError<A::Refusal> {
    rejection.map_refusal(|refusal| codec::decode(&refusal))
}
