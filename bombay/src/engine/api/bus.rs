//! The handle that an application holds on its open bus.

use std::any::{TypeId, type_name};

use bombay_runtime::MaybeSend;
use bombay_runtime::platform::Shared;

use super::blobs::Blobs;
use super::history;
use super::import::Import;
#[cfg(feature = "service")]
use super::inspect::Inspector;
use super::request::{Allowed, RefusalOf, Returning, ValueOf};
use super::tenants::Tenants;
use super::workflow::Instance;
use crate::CommandError;
use crate::bus::answer::Failure;
use crate::domain::accumulator::handle::Accumulators;
use crate::domain::aggregate::IdentifiedBy;
use crate::domain::codec;
use crate::domain::effect::Performs;
use crate::domain::key::{bytes_of, id_bytes, stored_key};
use crate::domain::metadata::ImportKind;
use crate::domain::personal::default_subject;
use crate::domain::tenant::Tenant;
#[cfg(feature = "service")]
use crate::engine::integration::commands::scopes::{Declaration, DeclareScopes};
use crate::engine::journal::record::StoredCommand;
use crate::engine::journal::schedule::{self, When};
#[cfg(feature = "service")]
use crate::engine::lifecycle::health::Health;
use crate::engine::lifecycle::open::open;
use crate::engine::lifecycle::settle::settle;
use crate::engine::lifecycle::settle::settle_all;
use crate::engine::lifecycle::shutdown::ShutdownGuard;
use crate::engine::node::LocalNode;
#[cfg(feature = "personal")]
use crate::engine::personal::listing::{self, PersonalValue};
use crate::engine::purge::{self, sweep};
use crate::engine::tenant::databases::Site;
use crate::engine::tenant::tenancy::Tenancy;
use crate::engine::wiring::QueryTenant;
use crate::engine::wiring::{
    AnsweredBy, Answering, CommandBus, CommandLayout, HandledBy, HostedBy, KeptBy, RunBy, Wiring, diagram,
};
use crate::store::export;
use crate::{
    Aggregate, AsOf, Cause, ConsumerStatus, DeadLetters, Error, History, IdOf, Key, Options, Position, Request,
    Schedule, StateOf, Stored, Timestamp, Transaction, Unique, View,
};

/// An open bus, through which an application sends commands and reads. The struct that is marked with
/// [`#[command_bus]`](macro@crate::command_bus) dereferences to a `Bus`.
///
/// Clones share one bus. Dropping the last clone stops the bus in the background, and loses nothing that was
/// acknowledged. [`shutdown`](Self::shutdown) stops the bus and also waits until the store is closed.
///
/// ```
/// # use book::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// let library = Library::open(bombay::Store::memory()).await?;
/// let desk = library.clone();
/// desk.ask(&Barcode(7), Shelve).await?;
/// assert_eq!(library.query(&Barcode(7), Borrower).await?, None);
/// library.shutdown().await?;
/// # Ok(()) }
/// ```
#[doc(alias = "CommandGateway")]
pub struct Bus<B: CommandBus> {
    pub(crate) guard: Shared<ShutdownGuard>,
    pub(crate) tenancy: Tenancy,
    parts: Shared<B::Parts>,
}

impl<B: CommandBus> Clone for Bus<B> {
    fn clone(&self) -> Self {
        self.with(self.tenancy.clone())
    }
}

impl<B: CommandBus> std::fmt::Debug for Bus<B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct(type_name::<B>())
            .field("head", &*self.node().context.store.head().borrow())
            .finish_non_exhaustive()
    }
}

impl<B: CommandBus> Bus<B> {
    /// Opens the store and starts the sagas, projections and deadlines.
    #[doc(hidden)]
    pub async fn open(options: Options, parts: B::Parts) -> Result<Self, Error> {
        let parts = Shared::new(parts);
        let guard = Shared::new(open::<B>(options, &parts).await?);
        Ok(Self { tenancy: guard.tenancy().clone(), guard, parts })
    }

    /// The system as a Mermaid flowchart: commands, aggregates, events, and what follows them.
    #[doc(hidden)]
    pub fn diagram() -> String {
        diagram::mermaid(&Wiring::<B>::plan())
    }

    /// The size of each command of each aggregate, and whether its mailbox boxes it.
    #[doc(hidden)]
    pub fn layouts() -> Vec<CommandLayout> {
        Wiring::<B>::plan().layouts
    }

    /// The same bus for the tenant `name`. Every call through it stays within that tenant, and so does all that follows
    /// from the call: sagas, workflows, deadlines and rows. Two tenants can have the same ids, keys and unique values.
    ///
    /// A name is 1 to 128 bytes of text with no control character; with any other, each call fails with
    /// [`Error::Invalid`]. This costs no more than a clone.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// let (north, south) = (library.tenant("north"), library.tenant("south"));
    /// north.ask(&Barcode(7), Shelve).await?;
    /// assert_eq!(north.query(&Barcode(7), Borrower).await, Ok(None));
    /// assert_eq!(south.query(&Barcode(7), Borrower).await, Err(bombay::Error::NotFound));
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn tenant(&self, name: &str) -> Self {
        self.with(self.tenancy.of(Tenant::named(name)))
    }

    /// Lists, creates, moves and deletes tenants.
    ///
    /// See [`Tenants`] for an example.
    pub fn tenants(&self) -> Tenants<'_> {
        Tenants(&self.tenancy)
    }

    pub(crate) fn with(&self, tenancy: Tenancy) -> Self {
        Self { guard: self.guard.clone(), tenancy, parts: self.parts.clone() }
    }

    /// Sends a command to the instance `id` of its target, and answers once the command's result is durable.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// # let book = Barcode(7);
    /// # library.ask(&book, Shelve).await?;
    /// library.ask(&book, Lend { member: "ann".into() }).await?;
    /// let second = library.ask(&book, Lend { member: "bob".into() }).await;
    /// assert_eq!(second.unwrap_err().refusal(), Some(&OnLoan));
    /// # Ok(()) }
    /// ```
    #[doc(alias = "dispatch", alias = "execute")]
    pub fn ask<C: HandledBy<B, Target: IdentifiedBy<I>>, I>(
        &self,
        id: &I,
        command: C,
    ) -> Request<'_, C, RefusalOf<B, C>> {
        Request::new(&self.tenancy, id_bytes(C::Target::id(id)), command)
    }

    /// Like [`ask`](Self::ask), for a command to an effect: gives what its handler returns. A repeat gets the same
    /// value.
    ///
    /// ```
    /// # use book::*;
    /// # use bombay::{EffectError, Never};
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct Appraise;
    /// # struct Dealer;
    /// #[bombay::effects(name = "dealer", id = Barcode)]
    /// impl Dealer {
    ///     #[effect]
    ///     async fn appraise(&self, _: Barcode, _: Appraise) -> Result<u32, EffectError<Never>> {
    ///         Ok(25)
    ///     }
    /// }
    /// # #[bombay::command_bus(effects(Dealer: [Appraise]))] struct Shop;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let shop = Shop::open(bombay::Store::memory(), Dealer).await?;
    ///
    /// assert_eq!(shop.ask_value(&Barcode(7), Appraise).await?, 25);
    /// # Ok(()) }
    /// ```
    pub fn ask_value<C: HandledBy<B, Target: IdentifiedBy<I> + Performs<C>>, I>(
        &self,
        id: &I,
        command: C,
    ) -> Request<'_, C, RefusalOf<B, C>, Returning<ValueOf<B, C>>> {
        Request::new(&self.tenancy, id_bytes(C::Target::id(id)), command)
    }

    /// Sends a command, and returns as soon as the command is in its target's queue.
    ///
    /// The command is not durable at that point, so a crash may lose it. If it is refused or fails afterwards, it
    /// becomes a dead letter. For a tenant of a bus with several databases, this waits until the command is handled,
    /// since a move could otherwise let the next command overtake it.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// # let book = Barcode(7);
    /// # library.ask(&book, Shelve).await?;
    /// library.tell(&book, Lend { member: "ann".into() }).await?;
    /// library.settle().await?;
    /// assert_eq!(library.query(&book, Borrower).await?.as_deref(), Some("ann"));
    /// # Ok(()) }
    /// ```
    pub fn tell<C: HandledBy<B, Target: IdentifiedBy<I>>, I>(
        &self,
        id: &I,
        command: C,
    ) -> Request<'_, C, RefusalOf<B, C>, ()> {
        Request::new(&self.tenancy, id_bytes(C::Target::id(id)), command)
    }

    /// Begins a transaction: commands to several aggregates, on any nodes, that take effect together or not at all.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// let receipts = library.transaction().ask(&Barcode(1), Shelve).ask(&Barcode(2), Shelve).await?;
    /// assert_eq!(receipts.len(), 2);
    /// # Ok(()) }
    /// ```
    pub fn transaction(&self) -> Transaction<'_, B> {
        Transaction::new(&self.tenancy)
    }

    /// Asks whether the instance `id` would let a command of the type `C` through to its handler, and sends nothing.
    /// Awaiting the request gives `()`, or the refusal of a `#[gate]`, or that the instance is absent or has ended.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// # let book = Barcode(7);
    /// # library.ask(&book, Shelve).await?;
    /// assert!(library.allows::<Lend>(&book).principal("ann").await.is_ok());
    /// assert!(library.allows::<Lend>(&Barcode(404)).await.is_err()); // There is no such book.
    /// # Ok(()) }
    /// ```
    pub fn allows<C: HandledBy<B, Target: Aggregate> + 'static>(
        &self,
        id: &IdOf<C::Target>,
    ) -> Request<'_, (), RefusalOf<B, C>, Allowed> {
        Request::new(&self.tenancy, id_bytes(id), ()).by_route::<C>()
    }

    /// The instance of the aggregate `A` that holds `value` under a `#[unique]` rule. The answer reflects every command
    /// acknowledged before the call.
    ///
    /// See [`Unique`] for an example.
    pub fn holder<A: HostedBy<B>, T: Key>(
        &self,
        rule: Unique<A, T>,
        value: &T,
    ) -> impl Future<Output = Result<Option<IdOf<A>>, Error>> + MaybeSend + use<'_, A, T, B> {
        let (tenancy, name, value) = (&self.tenancy, rule.rule.name, bytes_of(value));
        async move {
            let value = &value;
            let reading = |site: Site| async move { site.node.unique.holder(&site.tenant, A::NAME, name, value).await };
            tenancy.read(reading).await?.as_deref().map(stored_key).transpose()
        }
    }

    /// Sends a query to the aggregate instance `id`. The answer reflects every command acknowledged before the call,
    /// and nothing that is not durable. Fails with [`Error::NotFound`] if the instance does not exist.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// # let book = Barcode(7);
    /// # library.ask(&book, Shelve).await?;
    /// library.ask(&book, Lend { member: "ann".into() }).await?;
    /// assert_eq!(library.query(&book, Borrower).await?.as_deref(), Some("ann"));
    /// # Ok(()) }
    /// ```
    pub fn query<Q: AnsweredBy<B, Target: IdentifiedBy<I>>, I>(&self, id: &I, query: Q) -> Answering<'_, Q::Answer> {
        query.send(&self.parts, QueryTenant(&self.tenancy), Q::Target::id(id))
    }

    /// The instance `key` of a workflow, to start, signal, await or cancel it.
    ///
    /// See [`Instance`] for an example.
    pub fn workflow<W: RunBy<B>>(&self, key: &W::Key) -> Instance<'_, W> {
        Instance::new(&self.tenancy, key)
    }

    /// Brings history into a store that was opened with [`Options::replay`]. Sagas and workflows act on it, their
    /// timers fire at their own times, and effects are stubbed. Sinks and the outbox get it as they get any events.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// use bombay::{Options, PastCommand, Store, Timestamp};
    ///
    /// let library = Library::open(Options::new(Store::memory()).replay()).await?;
    /// let (book, then) = (Barcode(7), "2019-03-01T10:00:00Z".parse::<Timestamp>()?);
    /// let lend = Lend { member: "ann".into() };
    /// let history = [(1, PastCommand::new(then, "1", &book, Shelve)), (2, PastCommand::new(then, "2", &book, lend))];
    /// let replay = library.replay().until("2020-01-01T00:00:00Z".parse()?);
    /// replay.run(history, |_line, outcome| assert!(outcome.is_ok())).await?;
    ///
    /// // The saga has marked the book overdue, at the time when it would have.
    /// assert_eq!(library.history::<Book>(&book).await?[2].time(), then + THREE_WEEKS);
    /// # Ok(()) }
    /// ```
    pub fn replay(&self) -> Import<'_, B> {
        Import::new(&self.tenancy, ImportKind::Replay)
    }

    /// Brings history into a live store. Sagas fold it and send nothing, their deadlines wait until it has ended, and
    /// workflows do not see it. Sinks and the outbox get it as they get any events. Run one backfill at a time.
    ///
    /// See [`Import`] for an example.
    pub fn backfill(&self) -> Import<'_, B> {
        Import::new(&self.tenancy, ImportKind::Backfill)
    }

    /// Reads a projection.
    ///
    /// See [`View`] for an example.
    pub fn view<P: KeptBy<B>>(&self) -> View<'_, P> {
        View::new(&self.tenancy)
    }

    /// Reads the application's own tables in PostgreSQL, in a read-only transaction. Their policies get this bus's
    /// tenant as `current_setting('bombay.tenant', true)`, and the [principal](crate::Select::principal) likewise.
    ///
    /// The `arguments` are passed as text, as in [`Rows::execute`](crate::Rows::execute). Each row is read as a `T`
    /// from JSON, with a field for each column. There may be up to 10,000 rows, of 8 MiB together.
    ///
    /// ```no_run
    /// # async fn read(bus: bombay::Bus<impl bombay::wiring::CommandBus>) -> Result<(), bombay::Error> {
    /// #[derive(serde::Deserialize)]
    /// struct Memo { text: String }
    ///
    /// let north = bus.tenant("north");
    /// let memos: Vec<Memo> = north.select("SELECT text FROM memos WHERE loan = $1", &[&"L1"]).principal("ann").await?;
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "postgres")]
    pub fn select<T>(&self, sql: &'static str, arguments: &[&dyn std::fmt::Display]) -> crate::Select<'_, T> {
        crate::Select::new(&self.tenancy, sql, arguments)
    }

    /// Uploads and reads the tenant's blobs.
    ///
    /// See [`Blobs`] for an example.
    pub fn blobs(&self) -> Blobs<'_> {
        Blobs(&self.tenancy)
    }

    /// Pushes, seals and reads the chunks of the tenant's accumulators.
    ///
    /// See [`Accumulator`](crate::accumulators::Accumulator) for an example.
    pub fn accumulators(&self) -> Accumulators<'_> {
        Accumulators(&self.tenancy)
    }

    /// Reads an aggregate's events.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// # let book = Barcode(7);
    /// # library.ask(&book, Shelve).await?;
    /// # library.ask(&book, Lend { member: "ann".into() }).await?;
    /// let events = library.history::<Book>(&book).await?;
    /// assert_eq!(events[0].event, BookEvent::Shelved);
    ///
    /// let second = library.history::<Book>(&book).after(events[0].version).limit(1).await?;
    /// assert_eq!(second[0].event, BookEvent::Lent { member: "ann".into() });
    /// # Ok(()) }
    /// ```
    pub fn history<A: HostedBy<B>>(&self, id: &IdOf<A>) -> History<'_, A> {
        history::events(&self.tenancy, id)
    }

    /// An aggregate's state at the point `as_of`, replayed from its first event. Fails with [`Error::NotFound`] if the
    /// aggregate did not exist then, or has not reached the version that `as_of` names.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// # let book = Barcode(7);
    /// # library.ask(&book, Shelve).await?;
    /// let lent = library.ask(&book, Lend { member: "ann".into() }).await?;
    /// library.ask(&book, Return).await?;
    /// assert_eq!(library.state::<Book>(&book, lent.version()).await?.borrower.as_deref(), Some("ann"));
    /// # Ok(()) }
    /// ```
    pub fn state<A: HostedBy<B>>(
        &self,
        id: &IdOf<A>,
        as_of: impl Into<AsOf>,
    ) -> impl Future<Output = Result<StateOf<A>, Error>> + MaybeSend {
        history::state::<A>(&self.tenancy, history::stream_of::<A>(id), as_of.into())
    }

    /// Explains why the record at `position` was written. Returns that record, then the record that caused it, and so
    /// on back to the first command's event or a schedule's tick. At most 10,000 records are returned.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// # let book = Barcode(7);
    /// # library.ask(&book, Shelve).await?;
    /// let lent = library.ask(&book, Lend { member: "ann".into() }).await?;
    /// let causes = library.why(lent.position()).await?;
    /// assert_eq!((causes[0].kind, causes[0].name.as_str()), (bombay::CauseKind::Event, "Lent"));
    /// # Ok(()) }
    /// ```
    pub async fn why(&self, position: Position) -> Result<Vec<Cause>, Error> {
        self.tenancy.read(|site| history::causes(site, position)).await
    }

    /// Stores `command` to be sent later, in place of any schedule with this `name`.
    ///
    /// Storing the same schedule again changes nothing while it is pending, so a program can declare its cron jobs at
    /// every start. If the command is refused when it is sent, it becomes a dead letter.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// # let book = Barcode(7);
    /// # library.ask(&book, Shelve).await?;
    /// # library.ask(&book, Lend { member: "ann".into() }).await?;
    /// library.schedule("recall 7", library.now() + THREE_WEEKS, &book, Return).await?;
    /// assert!(library.unschedule("recall 7").await?);
    /// # Ok(()) }
    /// ```
    pub fn schedule<C: HandledBy<B> + Stored>(
        &self,
        name: &str,
        when: impl Into<Schedule>,
        id: &IdOf<C::Target>,
        command: C,
    ) -> impl Future<Output = Result<(), Error>> + MaybeSend {
        let signature = self.node().router.by_type(TypeId::of::<C>(), type_name::<C>());
        let command = signature.and_then(|signature| {
            let subject = default_subject(signature.target, &id.text());
            Ok((StoredCommand::new(&signature, id_bytes(id)?, codec::encode_command(&command)?), subject))
        });
        let when = when.into().0;
        async move {
            let (mut command, subject) = command?;
            self.tenancy.keyring().seal(self.tenancy.tenant()?, || Some(subject.clone()), &mut command.payload).await?;
            self.replace_schedule(name, Some((when, command))).await.map(drop)
        }
    }

    /// Removes the schedule `name`, and returns whether there was one. If the schedule has already fired, that command
    /// is still sent.
    ///
    /// See [`schedule`](Self::schedule) for an example.
    pub async fn unschedule(&self, name: &str) -> Result<bool, Error> {
        self.replace_schedule(name, None).await
    }

    /// Erases every [`Personal`](crate::Personal) value of `subject` for good, by destroying its key. Its files, index
    /// entries and unique values are deleted, and a caller's command with a new value of it fails from then on.
    ///
    /// Once this returns, no node and no service with the same key store can read those values. It takes about a
    /// second. If it fails, call it again; what it has begun is also finished in the background.
    ///
    /// ```
    /// # use bombay::personal::{KeyStore, subject_of};
    /// # use bombay::{Options, Personal, Store};
    /// # use serde::{Deserialize, Serialize};
    /// # #[derive(Serialize, Deserialize)] struct Join { name: Personal<String> }
    /// # struct Name;
    /// # #[derive(bombay::Event, Debug, Serialize, Deserialize)] enum ReaderEvent { Joined(Personal<String>) }
    /// # #[derive(Debug, Default)] struct Reader(Personal<String>);
    /// # #[bombay::aggregate(name = "reader", id = u32, event = ReaderEvent)]
    /// # impl Reader {
    /// #     #[command(creates)] fn join(join: Join) -> ReaderEvent { ReaderEvent::Joined(join.name) }
    /// #     #[query] fn name(&self, _: Name) -> Personal<String> { self.0.clone() }
    /// #     #[apply] fn apply(&mut self, ReaderEvent::Joined(name): &ReaderEvent) { self.0 = name.clone() }
    /// # }
    /// # #[bombay::command_bus(routes(Reader: [Join]), queries(Reader: [Name]))] struct Club;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// let club = Club::open(Options::new(Store::memory()).keys(KeyStore::memory())).await?;
    /// club.ask(&7, Join { name: Personal::new("Ann Lee".to_owned()) }).await?;
    ///
    /// let ann = subject_of::<Reader>(&7);
    /// assert_eq!(club.personal_values(&ann).await?[0].json, r#""Ann Lee""#);
    /// club.forget(&ann).await?;
    /// assert_eq!(club.query(&7, Name).await?.get(), None);
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "personal")]
    #[doc(alias = "crypto-shredding", alias = "gdpr")]
    pub async fn forget(&self, subject: &str) -> Result<(), Error> {
        Box::pin(self.guard.forgetter()?.forget(self.tenancy.tenant()?, subject)).await
    }

    /// Every distinct [`Personal`](crate::Personal) value of `subject`, oldest first, for a subject access request.
    /// This reads the whole log. It fails with [`Error::TooMany`] if there are more than 10,000.
    ///
    /// See [`forget`](Self::forget) for an example.
    #[cfg(feature = "personal")]
    pub async fn personal_values(&self, subject: &str) -> Result<Vec<PersonalValue>, Error> {
        self.tenancy.read(|site| listing::values_of(site, subject)).await
    }

    /// Deletes the events, snapshot and files of an aggregate instance that has ended, unless its `#[purge]` method
    /// refuses. Its id stays taken, and reading it fails with [`Error::Purged`]. Purging it again succeeds.
    ///
    /// It waits up to ten seconds for the consumers, and fails with [`Error::StillNeeded`] if one still needs the
    /// instance or if the instance has not ended.
    ///
    /// ```
    /// # use serde::{Deserialize, Serialize};
    /// # #[derive(Serialize, Deserialize)] struct Open;
    /// # #[derive(Serialize, Deserialize)] struct Close;
    /// # #[derive(bombay::Event, Debug, Serialize, Deserialize)] enum TicketEvent { Opened, #[event(ends)] Closed }
    /// # #[derive(Debug, Default)] struct Ticket;
    /// # #[bombay::aggregate(name = "ticket", id = u32, event = TicketEvent)]
    /// # impl Ticket {
    /// #     #[command(creates)] fn open(_: Open) -> TicketEvent { TicketEvent::Opened }
    /// #     #[command] fn close(&self, _: Close) -> TicketEvent { TicketEvent::Closed }
    /// #     #[purge] fn may_be_purged(&self) -> Result<(), bombay::Never> { Ok(()) }
    /// # }
    /// # #[bombay::command_bus(routes(Ticket: [Open, Close]))] struct Desk;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let desk = Desk::open(bombay::Store::memory()).await?;
    /// # desk.ask(&1, Open).await?;
    /// desk.ask(&1, Close).await?; // Its event ends the ticket, and `Ticket` has a `#[purge]` method.
    /// assert_eq!(desk.purge_expired().await?, 0); // That method has no `after`, so no ticket expires.
    ///
    /// desk.purge::<Ticket>(&1).await?;
    /// assert_eq!(desk.history::<Ticket>(&1).await.err(), Some(bombay::Error::Purged));
    /// # Ok(()) }
    /// ```
    pub fn purge<A: HostedBy<B>>(
        &self,
        id: &IdOf<A>,
    ) -> impl Future<Output = Result<(), CommandError<(), A::Refusal>>> + MaybeSend + use<'_, A, B> {
        let (tenancy, stream) = (&self.tenancy, history::stream_of::<A>(id));
        let purging = async move {
            let stream = &tenancy.tenant()?.key(stream?);
            let purge_at = |site: Site| async move {
                match Box::pin(purge::by_command(&site.node, stream)).await {
                    Err(Failure::NotSent(error) | Failure::Unknown(error)) => Err(error),
                    answer => Ok(answer),
                }
            };
            tenancy.read(purge_at).await?
        };
        async { purging.await.map_err(|failure| failure.typed((), &"".into())) }
    }

    /// Purges, in all tenants, the instances that have ended longer ago than their `#[purge]` or `purge_after` says,
    /// and returns how many. The bus does this once a day by itself. It reads the whole log.
    ///
    /// See [`purge`](Self::purge) for an example.
    pub async fn purge_expired(&self) -> Result<u64, Error> {
        let (databases, mut count) = (self.tenancy.across_tenants()?, 0);
        for database in 0..databases.count() {
            count += Box::pin(sweep::sweep(databases.node(database)?, Timestamp::default())).await?;
        }
        Ok(count)
    }

    /// The time on the bus's clock.
    ///
    /// See [`schedule`](Self::schedule) for an example.
    pub fn now(&self) -> Timestamp {
        self.node().context.clock.now()
    }

    /// Waits until nothing is left to do at the present time: every command sent with `tell` is answered, every
    /// consumer has reached the end of the log, and no deadline, schedule or retry is due.
    ///
    /// It fails with [`Error::Stopped`] rather than wait for a consumer that has stopped. It does
    /// not return while others keep sending commands. For a named tenant, it waits only for that tenant's database.
    ///
    /// See [`tell`](Self::tell) for an example.
    pub async fn settle(&self) -> Result<(), Error> {
        if self.tenancy.is_unnamed() {
            return settle_all(&self.tenancy.databases).await;
        }
        self.tenancy.read(|site| async move { settle(&site.node, &site.tenant).await }).await
    }

    /// How far each saga, projection and sink has got in the log, sorted by database and name. For a named tenant, it
    /// is how far they have got with that tenant's records.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// # let book = Barcode(7);
    /// # library.ask(&book, Shelve).await?;
    /// # library.ask(&book, Lend { member: "ann".into() }).await?;
    /// library.settle().await?;
    /// let consumers = library.consumers().await?;
    /// let members = consumers.iter().find(|consumer| consumer.name == "projection:member@1").unwrap();
    /// assert_eq!((members.parked, &members.trouble), (0, &None));
    /// # Ok(()) }
    /// ```
    pub async fn consumers(&self) -> Result<Vec<ConsumerStatus>, Error> {
        let databases = &self.tenancy.databases;
        if !self.tenancy.is_unnamed() {
            let asking = |site: Site| async move {
                site.node.statuses(databases.name(site.context.database), &site.tenant).await
            };
            return self.tenancy.read(asking).await;
        }
        let mut all = Vec::new();
        for database in 0..databases.count() {
            all.extend(databases.node(database)?.statuses(databases.name(database), &Tenant::DEFAULT).await?);
        }
        Ok(all)
    }

    /// Lets the stopped consumer with this [`name`](ConsumerStatus::name) try again: for the named tenant, or else for
    /// all, which also ends an operator's pause.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// for consumer in library.consumers().await? {
    ///     if consumer.trouble.is_some() {
    ///         library.resume(&consumer.name).await?;
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn resume(&self, consumer: &str) -> Result<(), Error> {
        if !self.tenancy.is_unnamed() {
            return self.tenancy.read(|site| async move { site.node.resume(consumer, &site.tenant).await }).await;
        }
        for database in 0..self.tenancy.databases.count() {
            self.tenancy.databases.node(database)?.resume(consumer, &Tenant::DEFAULT).await?;
        }
        Ok(())
    }

    /// Lists, retries and discards the tenant's dead letters. [`Tenants::dead_letters`] has those of all.
    ///
    /// See [`DeadLetters`] for an example.
    pub fn dead_letters(&self) -> DeadLetters<'_> {
        DeadLetters::new(&self.tenancy, false)
    }

    /// Writes the whole store as it is at this moment to `output`, while the bus goes on working.
    /// [`Store::import`](crate::Store::import) reads such an export. Writing to `output` blocks the calling task.
    /// An export lists the blobs, and does not hold their bytes.
    ///
    /// For a named tenant, the export is a store with that tenant alone. With several databases,
    /// [`Store::export`](crate::Store::export) writes one of them.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// # let book = Barcode(7);
    /// # library.ask(&book, Shelve).await?;
    /// # library.ask(&book, Lend { member: "ann".into() }).await?;
    /// let mut backup = Vec::new();
    /// library.export(&mut backup).await?;
    ///
    /// let store = bombay::Store::memory();
    /// store.import(std::io::Cursor::new(backup)).await?;
    /// let restored = Library::open(store).await?;
    /// assert_eq!(restored.query(&book, Borrower).await?.as_deref(), Some("ann"));
    /// # Ok(()) }
    /// ```
    #[doc(alias = "backup")]
    pub async fn export(&self, output: impl std::io::Write) -> Result<(), Error> {
        match (self.tenancy.is_unnamed(), self.tenancy.databases.count()) {
            (true, 1) => export::export(&*self.node().context.store, output).await,
            (true, _) => {
                Err(Error::Invalid("an export holds one store, and the bus has several; name a tenant".into()))
            }
            (false, _) => self.tenancy.databases.directory().export(self.tenancy.tenant()?, output).await,
        }
    }

    /// Stops the bus, for every clone of it: refuses new commands, answers those that are already queued, and closes
    /// the store. Sagas and projections go on from their checkpoints at the next start.
    ///
    /// See [`Store::directory`](crate::Store::directory) for an example.
    pub async fn shutdown(&self) -> Result<(), Error> {
        self.guard.shut_down().await;
        Ok(())
    }

    /// The health of the first database's engine, without which the process is of no use.
    #[cfg(feature = "service")]
    pub(crate) fn health(&self) -> Health<'_> {
        Health(self.node())
    }

    /// Makes `manifest` ready to be sent to the service `identity`.
    #[cfg(feature = "service")]
    pub(crate) fn declaration(&self, identity: String, manifest: &DeclareScopes) -> Result<Declaration, Error> {
        Declaration::new(self.node().context.clone(), self.guard.network.clone(), identity, manifest)
    }

    /// Each database's name, with the health of its engine if that has been started.
    #[cfg(feature = "service")]
    pub(crate) fn databases(&self) -> Vec<(&str, Option<Health<'_>>)> {
        let databases = &self.tenancy.databases;
        databases
            .nodes()
            .enumerate()
            .map(|(index, node)| (databases.name(index), node.ok().map(|node| Health(node))))
            .collect()
    }

    #[cfg(feature = "service")]
    pub(crate) fn inspector(&self, database: usize) -> Result<Inspector<'_>, Error> {
        Ok(Inspector(self.tenancy.databases.node(database)?))
    }

    #[cfg(feature = "service")]
    pub(crate) fn controls(&self, database: usize) -> Result<super::controls::Controls<'_>, Error> {
        Ok(super::controls::Controls(self.tenancy.databases.node(database)?))
    }

    #[cfg(feature = "service")]
    pub(crate) fn gates(&self) -> super::gates::Gates {
        super::gates::Gates(self.tenancy.clone())
    }

    #[cfg(feature = "service")]
    pub(crate) fn locator(&self) -> super::location::Locator {
        super::location::Locator(self.tenancy.clone())
    }

    /// The first database's internals, for the engine and for tests. The `service` module may not call this, which
    /// `.ci/layers` checks.
    pub(crate) fn node(&self) -> &Shared<LocalNode> {
        &self.tenancy.first
    }

    async fn replace_schedule(&self, name: &str, new: Option<(When, StoredCommand)>) -> Result<bool, Error> {
        let (name, new) = (&self.tenancy.tenant()?.key(name.into()), &new);
        let replacing = |site: Site| async move {
            // Another node may hold the schedule's partition and so have to fire it, so the other nodes are told of the
            // change.
            let tell_peers = || site.node.peers().iter().for_each(|peers| peers.schedule_changed());
            schedule::replace(&site.context, name, new.clone(), tell_peers).await
        };
        self.tenancy.write(replacing).await
    }
}
