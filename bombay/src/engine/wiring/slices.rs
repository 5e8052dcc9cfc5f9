//! Slices: parts of a domain that are written for any bus which includes them.

use std::any::{TypeId, type_name};

use bombay_runtime::{MaybeSend, MaybeSync};

use super::{CommandBus, Wiring};

/// A part of a domain. Only [`#[slice]`](macro@crate::slice) implements this trait.
///
/// See [`#[slice]`](macro@crate::slice) for an example.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a slice",
    note = "put `#[bombay::slice(..)]` on `struct {Self};`"
)]
pub trait Slice: Sized + 'static {
    /// As [`CommandBus::Parts`].
    #[doc(hidden)]
    type Parts: MaybeSend + MaybeSync + 'static;

    /// Adds a host for each aggregate to the slice's effects and sinks.
    #[doc(hidden)]
    fn into_parts(self) -> Self::Parts;
}

/// A bus that includes the slice `S`. With this bound, code for any bus can use the slice's commands and views.
///
/// ```
/// # use book::*;
/// # use bombay::{Bus, Error, Recorded, Rows, slices::Includes};
/// # #[derive(serde::Serialize, serde::Deserialize)] struct Listing;
/// # #[bombay::projection(name = "listing", key = Barcode)]
/// # impl Listing { #[on(Book)] fn book(rows: &mut Rows<Self>, book: &Recorded<Book>) { rows.insert(&book.id, Self) } }
/// #[bombay::slice(projections(Listing))]
/// struct Catalogue;
///
/// async fn is_listed(bus: &Bus<impl Includes<Catalogue>>, book: Barcode) -> Result<bool, Error> {
///     Ok(bus.view::<Listing>().get(&book).await?.is_some())
/// }
/// # fn main() {}
/// ```
#[diagnostic::on_unimplemented(
    message = "the bus `{Self}` does not include the slice `{S}`",
    note = "add `{S}` to `#[command_bus(slices(..))]`"
)]
pub trait Includes<S: Slice>: CommandBus {
    /// Finds the slice's parts among the bus's.
    #[doc(hidden)]
    fn parts(parts: &Self::Parts) -> &S::Parts;
}

/// A slice, or a bus, that supplies the policy `P`: any value by which one slice decides something for another.
///
/// ```
/// use bombay::slices::{HasPolicy, Supplies};
///
/// struct LoanLimit(u32);
///
/// #[bombay::command_bus(policies(LoanLimit: Branch))]
/// struct Branch;
///
/// impl Supplies<LoanLimit> for Branch {
///     fn supply() -> LoanLimit { LoanLimit(5) }
/// }
///
/// # fn main() {
/// let LoanLimit(books) = Branch::policy();
/// assert_eq!(books, 5);
/// # }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not supply the policy `{P}`",
    note = "add `impl bombay::slices::Supplies<{P}> for {Self}`"
)]
pub trait Supplies<P> {
    /// Makes the policy.
    fn supply() -> P;
}

/// A bus that has a supplier for the policy `P`. Only [`#[command_bus]`](macro@crate::command_bus) implements this
/// trait.
///
/// See [`Supplies`] for an example.
#[diagnostic::on_unimplemented(
    message = "no slice of the bus `{Self}` supplies the policy `{P}`",
    note = "add `{P}: ..` with the slice that supplies it to `#[command_bus(policies(..))]`"
)]
pub trait HasPolicy<P> {
    /// The policy, from its supplier.
    fn policy() -> P;
}

/// What sort of thing has a stored name, that name, and its version.
pub type Claim = (&'static str, &'static str, u32);

/// A slice whose needs the bus `B` meets. Only [`#[slice]`](macro@crate::slice) implements this trait.
pub trait SliceOf<B: CommandBus>: Slice {
    /// The stored names of all that it lists.
    #[doc(hidden)]
    const CLAIMS: &'static [Claim];

    /// Registers all that it lists.
    #[doc(hidden)]
    fn wire(wiring: &mut Wiring<B>);
}

/// A slice that has declared that it has a part for a service, so that a service cannot leave that out unnoticed.
#[diagnostic::on_unimplemented(
    message = "the slice `{Self}` does not say that it has a part for a service",
    note = "add `service` to its `#[slice(..)]`"
)]
pub trait HasServicePart: Slice {}

impl<B: CommandBus> Wiring<B> {
    /// Registers the slice `S` itself.
    #[doc(hidden)]
    pub fn slice<S: Slice>(&mut self, has_service_part: bool) {
        self.0.service_slices.extend(has_service_part.then(|| (TypeId::of::<S>(), type_name::<S>())));
    }

    /// Registers the scripts for the own tables of the slice with the stored `name`.
    #[doc(hidden)]
    pub fn migrations(&mut self, name: &str, scripts: &[&'static str]) {
        self.0.name("the slice", name);
        self.0.add_migrations(&format!("slice {name}"), scripts);
    }
}
