//! Events and commands that could not be handled, kept until someone retries or discards them.

use std::fmt::{self, Display};

use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::Tenant;
use crate::engine::MAX_ITEMS;
use crate::engine::consumer::dead_letter::{self, StoredDeadLetter};
use crate::engine::consumer::handle::ConsumerRequest;
use crate::engine::context::residence;
use crate::engine::node::LocalNode;
use crate::engine::node::control::ControlRequest;
use crate::engine::tenant::databases::Site;
use crate::engine::tenant::tenancy::Tenancy;
use crate::store::pages::TablePages;
use crate::store::partition::Partition;
use crate::store::port::{Commit, Table};
use crate::{Cause, CauseKind, Error, Timestamp};

/// A handle that lists, retries and discards dead letters. It covers those of every saga, projection, sink, live view
/// and schedule, and of commands sent with `tell`.
///
/// ```
/// # use book::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// # let library = Library::open(bombay::Store::memory()).await?;
/// library.tell(&Barcode(7), Return).await?; // It is refused, since there is no such book yet.
/// library.settle().await?;
/// let letters = library.dead_letters().list(None, 100).await?;
///
/// library.ask(&Barcode(7), Shelve).await?;
/// library.dead_letters().retry(&letters[0]).await?;
/// assert!(library.dead_letters().list(None, 100).await?.is_empty());
/// # Ok(()) }
/// ```
#[doc(alias = "dlq")]
pub struct DeadLetters<'a>(Scope<'a>);

/// Whose dead letters a handle has.
struct Scope<'a> {
    tenancy: &'a Tenancy,
    /// Whether it has the dead letters of all tenants, and not only those of its own.
    spans_tenants: bool,
}

/// A record of the log that one consumer could not handle. Its `Display` form is one line for an operator.
///
/// See [`DeadLetters`] for an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The consumer's [name](crate::ConsumerStatus::name), or `view:NAME/KEY` for a row that a live view cannot show.
    pub consumer: String,
    /// The record that was not handled, with its position in the log.
    pub record: Cause,
    /// What went wrong in the last attempt to handle the record.
    pub reason: String,
    /// When the last attempt failed or, if there was none, when the record was set aside.
    pub time: Timestamp,
    /// How often the record has been tried; zero if it has only waited behind another dead letter.
    pub attempts: u32,
    /// Whether later records with the same ordering key, such as the events of the same aggregate instance, wait behind
    /// this dead letter.
    pub parks_its_key: bool,
    /// When the record will be retried automatically; `None` if no retry is planned.
    pub retry_at: Option<Timestamp>,
    partition: Partition,
    database: usize,
}

impl DeadLetter {
    /// Decodes an entry of the dead letters' table, and reads the record that it refers to.
    pub(super) async fn read(node: &LocalNode, key: &[u8], stored: StoredDeadLetter) -> Result<Self, Error> {
        let (consumer, position) = dead_letter::parse_key(key)?;
        // An operator must be able to see and discard the dead letter of a damaged record.
        let record = match node.describe(position).await {
            Err(Error::Unreadable(_)) => Cause::placeholder(CauseKind::Unreadable, position, &stored.tenant),
            described => described?,
        };
        Ok(Self {
            consumer: consumer.into(),
            record,
            retry_at: stored.next_try(),
            reason: stored.reason,
            time: stored.time,
            attempts: stored.attempts,
            parks_its_key: stored.parks.is_some(),
            partition: stored.partition,
            database: node.context.database,
        })
    }

    fn key(&self) -> Vec<u8> {
        dead_letter::key(&self.consumer, self.record.position)
    }
}

impl Display for DeadLetter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} at position {} ({}): {}",
            self.consumer.escape_debug(),
            self.record.position,
            self.record,
            self.reason
        )
    }
}

impl<'a> DeadLetters<'a> {
    pub(super) fn new(tenancy: &'a Tenancy, spans_tenants: bool) -> Self {
        Self(Scope { tenancy, spans_tenants })
    }

    /// The engine that has `letter`. It fails if the letter is another tenant's.
    fn node_of(&self, letter: &DeadLetter) -> Result<&'a LocalNode, Error> {
        let is_own = if self.0.spans_tenants {
            self.0.tenancy.across_tenants().is_ok()
        } else {
            *self.0.tenancy.tenant()? == letter.record.metadata.tenant
        };
        let databases = &self.0.tenancy.databases;
        if is_own && letter.database < databases.count() {
            Ok(databases.node(letter.database)?)
        } else {
            Err(Error::NotFound)
        }
    }
}

impl DeadLetters<'_> {
    /// Lists up to `size` dead letters, sorted by consumer and then oldest first. `size` may be at most 10,000. To get
    /// the next page, pass a page's last letter as `after`.
    ///
    /// See [`discard`](Self::discard) for an example.
    pub async fn list(&self, after: Option<&DeadLetter>, size: usize) -> Result<Vec<DeadLetter>, Error> {
        if size > MAX_ITEMS {
            return Err(Error::TooMany(MAX_ITEMS));
        }
        if !self.0.spans_tenants {
            let listing = |site: Site| async move { list_in(&site.node, Some(&site.tenant), after, size).await };
            return self.0.tenancy.read(listing).await;
        }
        let (databases, mut letters) = (self.0.tenancy.across_tenants()?, Vec::new());
        for database in after.map_or(0, |letter| letter.database)..databases.count() {
            letters.extend(list_in(databases.node(database)?, None, after, size - letters.len()).await?);
        }
        Ok(letters)
    }

    /// Has the consumer handle the letter's record again now. On success the dead letter is removed, and the records
    /// that waited behind it are handled in order. Otherwise the dead letter stays, and the error says why.
    ///
    /// A live view's dead letter is removed and its row is rendered again. If that still fails, the dead letter comes
    /// back.
    ///
    /// See [`DeadLetters`] for an example.
    pub async fn retry(&self, letter: &DeadLetter) -> Result<(), Error> {
        let node = self.node_of(letter)?;
        if letter.consumer.starts_with(dead_letter::VIEW) {
            self.discard(letter).await?;
            for projection in
                node.consumers.iter().filter(|other| other.is_projection() && other.partitions.has(letter.partition))
            {
                node.control(
                    ControlRequest::Ask(projection.name.clone(), ConsumerRequest::Reread),
                    projection.partitions,
                )
                .await?;
            }
            return Ok(());
        }
        self.ask(letter, ConsumerRequest::Retry(letter.record.position)).await
    }

    async fn ask(&self, letter: &DeadLetter, request: ConsumerRequest) -> Result<(), Error> {
        self.node_of(letter)?
            .control(ControlRequest::Ask(letter.consumer.clone(), request), letter.partition.into())
            .await
            .map(drop)
    }

    /// Removes the dead letter, so that its consumer never handles the record. The records that waited behind it are
    /// then handled.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// # library.tell(&Barcode(7), Return).await?;
    /// # library.settle().await?;
    /// let letters = library.dead_letters();
    /// for letter in letters.list(None, 100).await? {
    ///     println!("discarding {letter}");
    ///     letters.discard(&letter).await?;
    /// }
    /// assert!(letters.list(None, 100).await?.is_empty());
    /// # Ok(()) }
    /// ```
    pub async fn discard(&self, letter: &DeadLetter) -> Result<(), Error> {
        let node = self.node_of(letter)?;
        if node.consumer(&letter.consumer).is_some() {
            return self.ask(letter, ConsumerRequest::Discard(letter.record.position)).await;
        }
        // A live view's dead letter, or one whose consumer has been removed, has no task that could discard it.
        node.context.check_writable()?;
        let mut commit = Commit::default();
        residence::fence(&letter.record.metadata.tenant, &mut commit);
        commit.delete(Table::DeadLetters, letter.key());
        node.context.commit(commit).await?;
        Ok(())
    }
}

/// Up to `size` dead letters in one database: those of `tenant`, or all. A letter from another database is no start
/// there.
async fn list_in(
    node: &LocalNode,
    tenant: Option<&Tenant>,
    after: Option<&DeadLetter>,
    size: usize,
) -> Result<Vec<DeadLetter>, Error> {
    let after = after.filter(|letter| letter.database == node.context.database);
    let from = after.map(|letter| KeyRange::after(&letter.key())).unwrap_or_default();
    let (mut pages, mut letters) = (TablePages::of(Table::DeadLetters, KeyRange { from, until: None }), Vec::new());
    while letters.len() < size
        && let Some(entries) = pages.next(&*node.context.store).await?
    {
        for (key, value) in entries {
            let stored: StoredDeadLetter = codec::decode(&value)?;
            if letters.len() < size && tenant.is_none_or(|tenant| *tenant == stored.tenant) {
                match DeadLetter::read(node, &key, stored).await {
                    // Its tenant is being purged.
                    Err(Error::NotFound) => {}
                    letter => letters.push(letter?),
                }
            }
        }
    }
    Ok(letters)
}
