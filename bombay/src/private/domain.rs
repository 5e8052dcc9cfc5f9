//! What the code generated for a domain names.

use core::fmt::Debug;
use core::hash::Hash;

/// Each of its functions states one rule in its bounds.
pub type Rule = crate::rules::Rule;

/// Exists once the constant `HOLDS` has compiled.
pub struct Proof<const HOLDS: bool>;

/// Makes the type `T` depend on `Self`. If that is in error then so is this, and the compiler says
/// nothing more about code that involves it.
pub trait Then<T> {
    /// Always `T`.
    type Type;
}

impl<First, T> Then<T> for First {
    type Type = T;
}

/// `T`, unless the type `First` is in error.
pub type After<First, T> = <First as Then<T>>::Type;

/// `T`, unless the constant `HOLDS` does not compile.
pub type Checked<T, const HOLDS: bool> = After<Proof<HOLDS>, T>;

/// Lets a closure's parameter be inferred from its argument.
pub fn call<T, R>(function: impl FnOnce(&T) -> R, argument: &T) -> R {
    function(argument)
}

/// The supertraits of `Key`, as one bound.
pub trait KeyLike: Clone + Eq + Hash + Debug + Send + Sync + 'static {}

impl<T: Clone + Eq + Hash + Debug + Send + Sync + 'static> KeyLike for T {}
