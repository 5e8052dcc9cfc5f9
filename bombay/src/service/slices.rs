//! The part of a slice that a service exposes.

use std::any::TypeId;

use super::Service;
use crate::Error;
use crate::engine::wiring::HasServicePart;
use crate::slices::Includes;
use crate::wiring::{CommandBus, Wiring};

/// A [slice](macro@crate::slice) with mutations, views and scopes of its own. It must have `service` among its arguments.
///
/// ```
/// # use bombay::{service::*, slices::Includes};
/// # const DESK: Scope = Scope::new("desk");
/// # #[derive(serde::Serialize, serde::Deserialize)] struct Lend;
/// # #[derive(bombay::Event, Debug, serde::Serialize, serde::Deserialize)] enum BookEvent { Lent }
/// # #[derive(Debug, Default)] struct Book;
/// # #[bombay::aggregate(name = "book", id = u32, event = BookEvent, always_exists)]
/// # impl Book {
/// #     #[command] fn lend(&self, _: Lend) -> BookEvent { BookEvent::Lent }
/// #     #[apply] fn apply(&mut self, _: &BookEvent) {}
/// # }
/// #[bombay::slice(routes(Book: [Lend]), service)]
/// struct Lending;
///
/// impl<B: Includes<Lending>> ServiceSlice<B> for Lending {
///     fn expose(service: Service<B>) -> Service<B> {
///         service.mutation::<Lend>("lend", DESK)
///     }
/// }
///
/// # fn add<B: Includes<Lending>>(service: Service<B>) {
/// let service = service.slice::<Lending>();
/// # }
/// # fn main() {}
/// ```
pub trait ServiceSlice<B: CommandBus>: HasServicePart {
    /// Adds the slice's mutations, views and scopes to `service`.
    fn expose(service: Service<B>) -> Service<B>;
}

impl<B: CommandBus> Service<B> {
    /// Adds the mutations, views and scopes of the slice `S`. The service does not start until this has been called for
    /// each slice of its bus that has any.
    ///
    /// See [`ServiceSlice`] for an example.
    pub fn slice<S: ServiceSlice<B>>(mut self) -> Self
    where
        B: Includes<S>,
    {
        if self.slices.contains(&TypeId::of::<S>()) {
            return self;
        }
        self.slices.push(TypeId::of::<S>());
        S::expose(self)
    }

    pub(super) fn check_slices(&self) -> Result<(), Error> {
        let left_out = Wiring::<B>::plan().service_slices.into_iter().find(|(slice, _)| !self.slices.contains(slice));
        left_out.map_or(Ok(()), |(_, name)| {
            Err(Error::Wiring(format!("the service leaves out its part of a slice; add `.slice::<{name}>()`")))
        })
    }
}
