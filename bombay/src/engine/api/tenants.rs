//! What an operator does with tenants: listing, creating, moving and deleting them.

use crate::domain::tenant::Tenant;
use crate::engine::tenant::directory::Directory;
use crate::engine::tenant::listing::TenantStatus;
use crate::engine::tenant::moving::Drain;
use crate::engine::tenant::tenancy::Tenancy;
use crate::{DeadLetters, Error};

/// A handle on all of a bus's tenants, from [`Bus::tenants`](crate::Bus::tenants). If that bus is one tenant's, every
/// call fails with [`Error::Denied`].
///
/// ```
/// # #[derive(serde::Serialize, serde::Deserialize)] struct Add;
/// # #[derive(bombay::Event, Debug, serde::Serialize, serde::Deserialize)] enum TallyEvent { Added }
/// # #[derive(Debug, Default)] struct Tally;
/// # #[bombay::aggregate(name = "tally", id = u32, event = TallyEvent, always_exists)]
/// # impl Tally { #[command] fn add(&self, _: Add) -> TallyEvent { TallyEvent::Added } }
/// # #[bombay::command_bus(routes(Tally: [Add]))] struct App;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// use bombay::{Options, Store};
///
/// let app = App::open(Options::new(Store::memory()).database("east", Store::memory())).await?;
/// app.tenants().create("north", "main").await?;
/// app.tenant("north").ask(&7, Add).await?;
/// app.tenants().move_to("north", "east").await?;
/// assert_eq!(app.tenants().list(None, 10).await?[0].database, "east");
/// # Ok(()) }
/// ```
pub struct Tenants<'a>(pub(super) &'a Tenancy);

impl<'a> Tenants<'a> {
    /// Up to `size` tenants, sorted by name. `size` may be at most 10,000. To get the next page, pass a page's last
    /// name as `after`.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// library.tenant("north").ask(&Barcode(7), Shelve).await?;
    /// let tenants = library.tenants().list(None, 100).await?;
    /// assert_eq!((tenants[0].name.as_str(), tenants[0].state), ("north", bombay::TenantState::Active));
    /// # Ok(()) }
    /// ```
    pub async fn list(&self, after: Option<&str>, size: usize) -> Result<Vec<TenantStatus>, Error> {
        self.0.across_tenants()?.directory().list(after, size).await
    }

    /// Creates the tenant `name` in one of the bus's databases, unless it is there already. A tenant needs no such
    /// call: its first command creates it, where [`Options::new_tenants_in`](crate::Options::new_tenants_in) says.
    ///
    /// See [`Tenants`] for an example.
    pub async fn create(&self, name: &str, database: &str) -> Result<(), Error> {
        self.for_writing()?.create_in(&Tenant::named(name)?, database).await
    }

    /// Moves the tenant `name` to another of the bus's databases. Its reads go on throughout, and its commands wait
    /// while its table entries are copied. Its records get new positions.
    ///
    /// A projection that has run SQL for the tenant is built anew in the other database. The tenant's rows in the
    /// application's own tables stay behind: delete them, or they are written a second time if the tenant comes back.
    ///
    /// See [`Tenants`] for an example.
    ///
    /// # Cancel safety
    ///
    /// If this is dropped, or its process dies, the tenant may stay paused. Call it again, on any node: with the same
    /// database to finish the move, or with the one that the tenant was in to give it up.
    pub async fn move_to(&self, name: &str, database: &str) -> Result<(), Error> {
        let node = &self.0.first;
        let drain = Drain::new(node.consumers.iter().map(|consumer| &consumer.name[..]), node.context.effects.drain);
        Box::pin(self.for_writing()?.move_tenant(&Tenant::named(name)?, database, &drain)).await
    }

    /// Deletes all that the tenant `name` has stored, except in the application's own SQL tables. From the first step
    /// on, every call for it fails with [`Error::Denied`], for good. If this is interrupted, call it again.
    ///
    /// A running bus then deletes the bytes of its blobs: at once, or within about a day for those less than a day old.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// library.tenant("north").ask(&Barcode(7), Shelve).await?;
    /// library.tenants().delete("north").await?;
    /// let answer = library.tenant("north").query(&Barcode(7), Borrower).await;
    /// assert!(matches!(answer, Err(bombay::Error::Denied(_))));
    /// # Ok(()) }
    /// ```
    pub async fn delete(&self, name: &str) -> Result<(), Error> {
        let tenant = Tenant::named(name)?;
        let deleted = Box::pin(self.for_writing()?.delete(&tenant)).await;
        self.0.databases.forget(&tenant);
        deleted
    }

    /// The dead letters of all tenants, sorted by database first. A letter's record has its tenant in its metadata.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// library.tenant("north").tell(&Barcode(7), Return).await?; // It is refused, since there is no such book.
    /// library.settle().await?;
    /// let letters = library.tenants().dead_letters().list(None, 100).await?;
    /// assert_eq!(letters[0].record.metadata.tenant(), Some("north"));
    /// # Ok(()) }
    /// ```
    pub fn dead_letters(&self) -> DeadLetters<'a> {
        DeadLetters::new(self.0, true)
    }

    fn for_writing(&self) -> Result<Directory, Error> {
        self.0.first.context.check_writable()?;
        Ok(self.0.across_tenants()?.directory())
    }
}
