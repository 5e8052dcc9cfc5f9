//! Helpers that the code generated for a domain refers to. Most exist so that one mistake gives one compile error.

use core::fmt::Debug;
use core::hash::Hash;

pub use crate::domain::accumulator::{AccumulatorSettings, Terms as AccumulatorTerms};
pub use crate::domain::aggregate::PurgePolicy;
pub use crate::domain::blob::kind::encode_command;
pub use crate::domain::effect::EffectSettings;
pub use crate::domain::index::definition::{
    Collection, Definition as IndexDefinition, Field as IndexField, Indexes, encode as encode_keys,
};
#[cfg(feature = "personal")]
pub use crate::domain::personal::lookup::{value_tokens, word_tokens};
pub use crate::domain::saga::GivesUp;
pub use crate::domain::unique::UniqueRule;

/// The sender that a handler gets when it is called through `nexus::Handle`.
pub const UNKNOWN_SENDER: crate::Sender<'static> = crate::Sender::UNKNOWN;

/// The compile-time checks. This is an alias, so that compile errors do not show `__private` in their paths.
pub type Rule = crate::rules::Rule;

/// Turns a compile-time check into a type: if the constant `HOLDS` fails to compile, so does `Proof<HOLDS>`.
pub struct Proof<const HOLDS: bool>;

/// Makes the type `T` depend on `Self`. If `Self` fails to compile, the compiler treats the resulting type as already
/// reported, and gives no follow-on errors for code that uses it.
pub trait Then<T> {
    /// Always `T`.
    type Type;
}

impl<First, T> Then<T> for First {
    type Type = T;
}

/// The type `T`, with its follow-on errors suppressed if the type `First` fails to compile.
pub type After<First, T> = <First as Then<T>>::Type;

/// The type `T`, with its follow-on errors suppressed if the constant `HOLDS` fails to compile.
pub type Checked<T, const HOLDS: bool> = After<Proof<HOLDS>, T>;

/// Calls `function`. Going through here lets the compiler infer the type of a closure's parameter from `argument`.
pub fn call<T, R>(function: impl FnOnce(&T) -> R, argument: &T) -> R {
    function(argument)
}

/// Calls an offer's `render`. Going through here lets the compiler infer the types of a closure's parameters.
pub fn render<K, R, O>(render: impl FnOnce(&K, R) -> Option<O>, key: &K, row: R) -> Option<O> {
    render(key, row)
}

/// Stands for the handler of a command that another service carries out.
pub async fn not_here<T, R>() -> Result<T, crate::EffectError<R>> {
    Err(crate::Error::Wiring("the command's handler is in another service".into()).into())
}

/// The supertraits of `Key`, as one bound.
pub trait KeyLike: Clone + Eq + Hash + Debug + Send + Sync + 'static {}

impl<T: Clone + Eq + Hash + Debug + Send + Sync + 'static> KeyLike for T {}

/// The indexes of a row without `#[derive(Indexed)]`. That derive makes an inherent constant of the same name, which the
/// compiler prefers.
pub trait NoIndexes: Sized {
    /// None.
    const __DECLARED_INDEXES: Indexes<Self> = Indexes::NONE;
}

impl<P> NoIndexes for P {}
