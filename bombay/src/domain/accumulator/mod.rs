//! Accumulators, for text that arrives in numbered chunks and ends as one command to an aggregate.

pub(crate) mod handle;
pub(crate) mod writer;

use alloc::string::String;
use alloc::vec::Vec;
use core::marker::PhantomData;
use core::time::Duration;

use serde::{Deserialize, Serialize};

use super::form::{CommandType, KeyForm};
use super::key::tuple::StartsWith;
use crate::{Aggregate, Error, Key, Reason};

/// The text must fit into one command, with room for the rest of that.
const MAX_BYTES: usize = 1_000_000;
/// Sequence numbers are below this.
pub(crate) const MAX_CHUNKS: u32 = 100_000;

/// The declaration of streamed output for the aggregate `A`, with one text for each key `K`. `#[accumulator] fn letter`
/// makes the constant `A::LETTER`.
///
/// ```
/// # use bombay::accumulators::Sealed;
/// # use serde::{Deserialize, Serialize};
/// # #[derive(Serialize, Deserialize)] struct SetSummary(String);
/// # #[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)] enum BookEvent { Summarized(String) }
/// # #[derive(Debug, Default)] struct Book;
/// #[bombay::aggregate(name = "book", id = u32, event = BookEvent, always_exists)]
/// impl Book {
///     #[accumulator(max_bytes = 20_000)]
///     fn summary(_book: u32, sealed: Sealed) -> SetSummary { SetSummary(sealed.text) }
/// #   #[command] fn set(&self, set: SetSummary) -> BookEvent { BookEvent::Summarized(set.0) }
/// }
/// # #[bombay::command_bus(routes(Book: [SetSummary]))] struct App;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// # let app = App::open(bombay::Store::memory()).await?;
///
/// let mut summary = app.accumulators().of(Book::SUMMARY, &7).writer().await?.unwrap();
/// summary.write("A whale ").await?;
/// summary.write("is hunted.").await?;
/// summary.seal().await?;
/// assert_eq!(app.history::<Book>(&7).await?[0].event, BookEvent::Summarized("A whale is hunted.".into()));
/// # Ok(()) }
/// ```
pub struct Accumulator<A, K> {
    pub(crate) terms: Terms,
    types: PhantomData<fn(K) -> A>,
}

impl<A, K> Clone for Accumulator<A, K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A, K> Copy for Accumulator<A, K> {}

/// The encoded id of an aggregate instance, and the encoded command to it.
pub type Addressed = Result<(Vec<u8>, Vec<u8>), Error>;

/// An [`Accumulator`] with its types erased.
#[derive(Clone, Copy)]
pub struct Terms {
    pub(crate) aggregate: &'static str,
    pub(crate) name: &'static str,
    pub(crate) max_bytes: usize,
    pub(crate) abandon_after: Duration,
    pub(crate) key: KeyForm,
    pub(crate) command: CommandType,
    /// Makes the command of a seal, given the encoded key.
    pub(crate) seal: fn(&[u8], Sealed) -> Addressed,
}

/// The arguments of `#[accumulator(..)]`.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the macro documents them")]
pub struct AccumulatorSettings {
    pub max_bytes: usize,
    pub abandon_after: Duration,
}

impl AccumulatorSettings {
    /// The settings of an accumulator that has no arguments.
    pub const DEFAULT: Self = Self { max_bytes: MAX_BYTES, abandon_after: Duration::from_mins(10) };
}

impl<A: Aggregate, K: Key> Accumulator<A, K> {
    #[doc(hidden)]
    #[track_caller]
    pub const fn __new<C: 'static>(
        name: &'static str,
        AccumulatorSettings { max_bytes, abandon_after }: AccumulatorSettings,
        seal: fn(&[u8], Sealed) -> Addressed,
    ) -> Self {
        assert!(max_bytes <= MAX_BYTES, "an accumulator's `max_bytes` may be 1,000,000 at most, to fit one command");
        assert!(!abandon_after.is_zero(), "`abandon_after` must be above zero");
        let (key, command) = (KeyForm::of::<K>(), CommandType::of::<C>());
        let terms = Terms { aggregate: A::NAME, name, max_bytes, abandon_after, key, command, seal };
        Self { terms, types: PhantomData }
    }

    #[doc(hidden)]
    pub const fn __terms(self) -> Terms {
        self.terms
    }
}

/// The key of an accumulator whose aggregate has the id `Id`.
#[diagnostic::on_unimplemented(
    message = "an accumulator's key must name its aggregate's instance",
    label = "`{Self}` is neither `{Id}` nor a tuple whose first part is `{Id}`"
)]
pub trait AccumulatorKey<Id>: Key {
    /// The id of the instance.
    fn instance(&self) -> &Id;
}

#[diagnostic::do_not_recommend]
impl<Id, K: Key + StartsWith<Id>> AccumulatorKey<Id> for K {
    fn instance(&self) -> &Id {
        self.start()
    }
}

/// All that an accumulator held when it was sealed.
///
/// See [`Accumulator`] for an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sealed {
    /// The chunks, joined in the order of their sequence numbers.
    pub text: String,
    /// Whether its deadline has sealed it, because no chunk came any more. The text may then lack its end.
    pub is_abandoned: bool,
    /// Whether chunks are missing between those in the text. That can be so only if it was abandoned.
    pub has_gaps: bool,
}

impl Sealed {
    /// What a producer's seal of `text` hands over, for a test of an `#[accumulator]` function.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_abandoned: false, has_gaps: false }
    }
}

/// Whether an accumulator still takes chunks. The variants are part of the stored format.
///
/// See [`Accumulation`](crate::accumulators::Accumulation) for an example.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum AccumulatorState {
    /// It takes chunks. An accumulator that has had no chunk yet is also open.
    #[default]
    Open,
    /// Its producer has sealed it.
    Sealed,
    /// Its deadline has sealed it.
    Abandoned,
}

/// The chunks of an accumulator from some sequence number on, up to the first gap.
///
/// See [`Accumulation`](crate::accumulators::Accumulation) for an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The chunks, joined. They are deleted a minute after the seal, and this is empty from then on.
    pub text: String,
    /// The sequence number to go on from.
    pub next: u32,
    /// Whether more may come.
    pub state: AccumulatorState,
    /// Whether it has been sealed with further chunks that cannot be given, since they are deleted or follow a gap. Its
    /// aggregate has the whole text.
    pub is_partial: bool,
}

/// Why a chunk or a seal was not taken. `R` is the type of the aggregate's refusals.
///
/// ```
/// # use book::*;
/// # use bombay::accumulators::{Accumulation, AccumulatorError};
/// # async fn example(summary: Accumulation<'_, Book>, last: u32, sha256: [u8; 32]) {
/// if let Err(AccumulatorError::Gap(missing)) = summary.seal(last, sha256).await {
///     println!("push chunk {missing}, and seal again");
/// }
/// # }
/// ```
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AccumulatorError<R> {
    /// The chunk with this sequence number has been pushed with other text.
    #[error("chunk {0} has been pushed with other text")]
    Conflict(u32),
    /// The accumulator takes no further chunk or seal.
    #[error("the accumulator has been sealed")]
    Sealed,
    /// The seal lacks the chunk with this sequence number.
    #[error("chunk {0} is missing")]
    Gap(u32),
    /// There is a chunk with this sequence number, which is beyond the seal's last.
    #[error("there is a chunk {0}, beyond the last one that the seal names")]
    BeyondLast(u32),
    /// The chunks do not have the seal's SHA-256.
    #[error("the chunks have another SHA-256 than the seal names")]
    WrongHash,
    /// The aggregate has refused the seal's command. The accumulator stays open, with its chunks.
    #[error("refused: {0}")]
    Refused(Reason<R>),
    /// A limit was passed, or the store or the bus has failed. It is safe to try the same again.
    #[error(transparent)]
    Failed(#[from] Error),
}

impl<R> AccumulatorError<R> {
    pub(crate) fn map_refusal<T>(self, map: impl FnOnce(R) -> Result<T, Error>) -> AccumulatorError<T> {
        match self {
            Self::Conflict(sequence) => AccumulatorError::Conflict(sequence),
            Self::Sealed => AccumulatorError::Sealed,
            Self::Gap(sequence) => AccumulatorError::Gap(sequence),
            Self::BeyondLast(sequence) => AccumulatorError::BeyondLast(sequence),
            Self::WrongHash => AccumulatorError::WrongHash,
            Self::Refused(reason) => {
                reason.try_map(map).map_or_else(AccumulatorError::Failed, AccumulatorError::Refused)
            }
            Self::Failed(error) => AccumulatorError::Failed(error),
        }
    }
}
