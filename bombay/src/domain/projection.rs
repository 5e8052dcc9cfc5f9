//! Projections: tables of rows folded from events.
//!
//! A handler is synchronous, so it cannot wait for the store. When a handler touches a row that has not been fetched,
//! its changes are thrown away, the row is fetched and the handler runs again.

use alloc::collections::BTreeMap;
use alloc::collections::btree_map::Entry;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::Display;

use bombay_runtime::BoxError;

use super::aggregate::Aggregate;
use super::codec::{self, Stored};
use super::error::Error;
use super::index::definition::Indexes;
use super::key::{Key, MAX_ID_BYTES, bytes_of};
use super::recorded::Recorded;

/// The row type of a read model. [`#[projection]`](macro@crate::projection) implements it.
///
/// See [`#[projection]`](macro@crate::projection) for an example.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a projection",
    note = "put `#[bombay::projection(..)]` on an `impl {Self}` block"
)]
#[doc(alias = "ReadModel")]
pub trait Projection: Stored {
    /// The name under which the projection is stored: 1 to 64 letters, digits, `_`, `-` or `.`.
    const NAME: &'static str;
    /// The projection's version. A new version starts with no rows and is rebuilt from the first event.
    const VERSION: u32 = 1;
    /// The type of the key that identifies a row. Rows are sorted by it.
    type Key: Key;

    /// What `#[derive(Indexed)]` has declared.
    #[doc(hidden)]
    const __INDEXES: Indexes<Self> = Indexes::NONE;
    /// Whether all tenants read the same rows, as they do in a mirror that is not `per_tenant`.
    #[doc(hidden)]
    const __IS_SHARED: bool = false;
    /// The scripts that make and change the projection's own tables.
    #[doc(hidden)]
    const __MIGRATIONS: &'static [&'static str] = &[];
}

/// The handler of a projection for the events of the aggregate `A`.
pub trait Folds<A: Aggregate>: Projection {
    /// Applies `event` to the rows. This may run more than once for an event, so it must do nothing but change rows.
    fn fold(rows: &mut Rows<'_, Self>, event: &Recorded<A>) -> Result<(), BoxError>;
}

/// An encoded key, and the encoded row if there is one.
pub(crate) type EncodedRow = (Vec<u8>, Option<Vec<u8>>);

/// Encoded rows by encoded key; `None` where there is no row.
pub(crate) type RowBytes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// The rows of the projection `P`, as one event's handler sees them.
///
/// The handler's changes are kept only if it returns `Ok`. The handler may run more than once for an event, so it must
/// do nothing but change rows.
///
/// ```
/// # use book::*;
/// # use bombay::{Recorded, RowError, Rows};
/// // In the projection's block, this method is marked `#[on(Book)]`.
/// fn count(rows: &mut Rows<Member>, recorded: &Recorded<Book>) -> Result<(), RowError> {
///     if let BookEvent::Lent { member } = &recorded.event {
///         rows.entry(member)?.loans += 1;
///     }
///     Ok(())
/// }
/// ```
pub struct Rows<'a, P> {
    fetched: &'a RowBytes,
    touched: BTreeMap<Vec<u8>, Option<P>>,
    missing: Option<Vec<u8>>,
    /// Whether the handler runs ahead of its turn, only to show which rows it needs.
    is_early: bool,
    pub(crate) statements: Vec<Statement>,
}

/// The most arguments that one SQL statement may have. The PostgreSQL store's SQL function `write_group` has the same
/// limit written into it, so the two must change together.
pub(crate) const MAX_ARGUMENTS: usize = 16;

/// SQL from [`Rows::execute`], to run in the transaction that saves the projection's checkpoint.
#[derive(Clone)]
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
pub(crate) struct Statement {
    pub(crate) sql: &'static str,
    pub(crate) arguments: Vec<Option<String>>,
}

/// The error of the methods of [`Rows`]: a row has not been fetched yet or cannot be read, or a statement is not valid.
///
/// A handler should return this error with `?`. If the row was only not fetched yet, Bombay fetches it and runs the
/// handler again.
///
/// See [`Rows`] for an example.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct RowError(RowErrorKind);

#[derive(Debug, thiserror::Error)]
enum RowErrorKind {
    #[error("the row has not been fetched yet")]
    NotFetched,
    #[error(transparent)]
    Failed(Error),
}

impl<'a, P: Projection> Rows<'a, P> {
    pub(crate) fn over(fetched: &'a RowBytes) -> Self {
        Self { fetched, touched: BTreeMap::new(), missing: None, is_early: false, statements: Vec::new() }
    }

    pub(crate) fn early(fetched: &'a RowBytes) -> Self {
        Self { is_early: true, ..Self::over(fetched) }
    }

    /// The row with this key, created from its default if there is none.
    ///
    /// See [`Rows`] for an example.
    pub fn entry(&mut self, key: &P::Key) -> Result<&mut P, RowError>
    where
        P: Default,
    {
        Ok(self.slot(key)?.get_or_insert_default())
    }

    /// The row with this key, if there is one.
    ///
    /// ```
    /// # use book::*;
    /// # fn example(rows: &mut bombay::Rows<Member>, old: &String, new: &String) -> Result<(), bombay::RowError> {
    /// // A member has a new name.
    /// if let Some(member) = rows.get(old)?.map(std::mem::take) {
    ///     rows.remove(old);
    ///     rows.insert(new, member);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn get(&mut self, key: &P::Key) -> Result<Option<&mut P>, RowError> {
        let is_early = self.is_early;
        match self.slot(key)? {
            // An event in between may create the row, and the handler may count on that.
            None if is_early => Err(RowError(RowErrorKind::NotFetched)),
            row => Ok(row.as_mut()),
        }
    }

    /// Sets the row with this key.
    ///
    /// See [`get`](Self::get) for an example.
    pub fn insert(&mut self, key: &P::Key, row: P) {
        self.touched.insert(bytes_of(key), Some(row));
    }

    /// Removes the row with this key, if there is one.
    ///
    /// See [`get`](Self::get) for an example.
    pub fn remove(&mut self, key: &P::Key) {
        self.touched.insert(bytes_of(key), None);
    }

    /// Queues `sql` to run on the application's own tables, in the transaction that saves the projection's checkpoint.
    ///
    /// There may be up to 16 `arguments`. All are passed as text, so the SQL must cast those of other types, as in
    /// `$2::bigint`. If the statement fails, or the store is not PostgreSQL, the projection has failed to handle the
    /// event.
    ///
    /// ```
    /// # use book::*;
    /// # fn example(rows: &mut bombay::Rows<Member>, member: &str, book: Barcode) -> Result<(), bombay::RowError> {
    /// rows.execute("INSERT INTO loans (member, barcode) VALUES ($1, $2::bigint)", &[&member, &book.0])?;
    /// # Ok(()) }
    /// ```
    pub fn execute(&mut self, sql: &'static str, arguments: &[&dyn Display]) -> Result<(), RowError> {
        const MAX_STATEMENTS: usize = 1_000;
        let arguments: Vec<String> = arguments.iter().map(ToString::to_string).collect();
        let error = if arguments.len() > MAX_ARGUMENTS {
            Error::TooMany(MAX_ARGUMENTS)
        } else if self.statements.len() == MAX_STATEMENTS {
            Error::TooMany(MAX_STATEMENTS)
        } else if sql.contains('\0') || arguments.iter().any(|text| text.contains('\0')) {
            Error::Invalid("text for PostgreSQL cannot hold a zero byte".into())
        } else {
            self.statements.push(Statement { sql, arguments: arguments.into_iter().map(Some).collect() });
            return Ok(());
        };
        Err(RowError(RowErrorKind::Failed(error)))
    }

    fn slot(&mut self, key: &P::Key) -> Result<&mut Option<P>, RowError> {
        let failed = |error| RowError(RowErrorKind::Failed(error));
        let vacant = match self.touched.entry(bytes_of(key)) {
            Entry::Occupied(row) => return Ok(row.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        check_row_key(vacant.key()).map_err(failed)?;
        let Some(stored) = self.fetched.get(vacant.key()) else {
            self.missing = Some(vacant.into_key());
            return Err(RowError(RowErrorKind::NotFetched));
        };
        let row = stored.as_deref().map(codec::decode).transpose().map_err(failed)?;
        Ok(vacant.insert(row))
    }

    /// Takes the key of a row that the handler needed and that was not fetched. The caller must fetch that row and run
    /// the handler again.
    pub(crate) fn take_missing(&mut self) -> Option<Vec<u8>> {
        self.missing.take()
    }

    /// The keys of all rows that the handler has read, written or asked for.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.touched.keys().chain(&self.missing)
    }

    pub(crate) fn into_changes(self) -> Result<Vec<EncodedRow>, Error> {
        let encode = |(key, row): (Vec<u8>, Option<P>)| {
            check_row_key(&key)?;
            let row = row.as_ref().map(codec::encode_value).transpose()?;
            #[cfg(feature = "engine")]
            row.iter().try_for_each(|row| super::personal::refuse_plain(row))?;
            Ok((key, row))
        };
        self.touched.into_iter().map(encode).collect()
    }
}

/// Checks the length of a row's key. Unlike an aggregate's id, a row's key may be empty.
pub(crate) fn check_row_key(key: &[u8]) -> Result<(), Error> {
    match key.len() {
        0..=MAX_ID_BYTES => Ok(()),
        length => Err(Error::InvalidId(length)),
    }
}
