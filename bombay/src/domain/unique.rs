//! Unique values: a value that at most one aggregate instance may hold at a time.

use alloc::string::String;
use alloc::vec::Vec;
use core::marker::PhantomData;

use super::aggregate::{Aggregate, StateOf};
use super::form::KeyForm;
use super::key::{Key, bytes_of};

/// The rule that no two instances hold the same `T`. `#[unique] fn open_email` in the block of the aggregate `A` makes
/// the constant `A::OPEN_EMAIL`, by which a bus looks up a value's holder, and another aggregate shares the rule.
///
/// ```
/// # use serde::{Deserialize, Serialize};
/// # #[derive(Serialize, Deserialize)] struct SetEmail(String);
/// # #[derive(bombay::Event, Debug, Serialize, Deserialize)] enum UserEvent { Set(String) }
/// # #[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)] #[error("taken")] struct Taken;
/// # #[derive(Debug, Default)] struct User { email: Option<String> }
/// #[bombay::aggregate(name = "user", id = u32, event = UserEvent, refusal = Taken, always_exists)]
/// impl User {
///     #[unique(refusal = Taken)]
///     fn email(&self) -> Option<&str> { self.email.as_deref() }
/// #   #[command] fn set(&self, set: SetEmail) -> UserEvent { UserEvent::Set(set.0) }
/// #   #[apply] fn apply(&mut self, UserEvent::Set(email): &UserEvent) { self.email = Some(email.clone()) }
/// }
/// # #[bombay::command_bus(routes(User: [SetEmail]))] struct Site;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// # let site = Site::open(bombay::Store::memory()).await?;
///
/// let email = "ann@example.org".to_owned();
/// site.ask(&1, SetEmail(email.clone())).await?;
/// assert_eq!(site.holder(User::EMAIL, &email).await?, Some(1));
/// assert_eq!(site.ask(&2, SetEmail(email)).await.unwrap_err().refusal(), Some(&Taken));
/// # Ok(()) }
/// ```
pub struct Unique<A: Aggregate, T> {
    pub(crate) rule: UniqueRule<A>,
    value: PhantomData<fn(T)>,
}

/// A [`Unique`] with the type of its values erased.
pub struct UniqueRule<A: Aggregate> {
    /// The name of the `#[unique]` method.
    pub(crate) name: &'static str,
    /// The aggregate and the method that name the set of values. Rules that are shared have the same.
    pub(crate) set: (&'static str, &'static str),
    pub(crate) version: u32,
    pub(crate) form: KeyForm,
    /// Whether the values are personal, so that `values` gives their tokens.
    pub(crate) is_personal: bool,
    /// The encoded values that a state holds.
    pub(crate) values: fn(&StateOf<A>) -> Vec<Vec<u8>>,
    /// The refusal of a command that claims this encoded value while another instance holds it.
    pub(crate) refusal: fn(&[u8]) -> Option<A::Refusal>,
}

impl<A: Aggregate, T: Key> Unique<A, T> {
    #[doc(hidden)]
    pub const fn __new(
        name: &'static str,
        version: u32,
        values: fn(&StateOf<A>) -> Vec<Vec<u8>>,
        refusal: fn(&[u8]) -> Option<A::Refusal>,
    ) -> Self {
        let rule = UniqueRule {
            name,
            set: (A::NAME, name),
            version,
            form: KeyForm::of::<T>(),
            is_personal: false,
            values,
            refusal,
        };
        Self { rule, value: PhantomData }
    }

    #[doc(hidden)]
    pub const fn __with<Other: Aggregate>(mut self, other: Unique<Other, T>) -> Self {
        assert!(self.rule.is_personal == other.rule.is_personal, "`with` cannot join personal values and plain ones");
        self.rule.set = other.rule.set;
        self
    }

    #[doc(hidden)]
    pub const fn __personal(mut self) -> Self {
        self.rule.is_personal = true;
        self
    }

    #[doc(hidden)]
    pub const fn __rule(self) -> UniqueRule<A> {
        self.rule
    }
}

/// A value of a unique rule over `T`, as a `#[unique]` method returns it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a unique value",
    note = "return a key, or an `Option`, `Vec`, slice or set of keys, with or without `&`"
)]
pub trait UniqueValue<T> {
    /// The value's encoding as a key.
    fn encode(self) -> Vec<u8>;
}

#[diagnostic::do_not_recommend]
impl<T: Key> UniqueValue<T> for T {
    fn encode(self) -> Vec<u8> {
        bytes_of(&self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Key> UniqueValue<T> for &T {
    fn encode(self) -> Vec<u8> {
        bytes_of(self)
    }
}

#[diagnostic::do_not_recommend]
impl UniqueValue<String> for &str {
    fn encode(self) -> Vec<u8> {
        self.into()
    }
}

/// What `refusal = ..` says in a `#[unique]` rule over `T`: the refusal `R` itself, or a function that makes it from
/// the value. `Form` only keeps the two impls apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the refusal `{R}`, nor a function that makes it from a `{T}`",
    label = "expected the aggregate's refusal"
)]
pub trait UniqueRefusal<T, R, Form> {
    /// The refusal of a claim to `value`.
    fn of(self, value: T) -> R;
}

#[diagnostic::do_not_recommend]
impl<T, R> UniqueRefusal<T, R, ()> for R {
    fn of(self, _: T) -> R {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<T, R, F: FnOnce(T) -> R> UniqueRefusal<T, R, fn()> for F {
    fn of(self, value: T) -> R {
        self(value)
    }
}
