//! Offers and mirrors: one service's rows, copied into another.
//!
//! The source keeps nothing for its mirrors. `source/` follows the offered projection as a live view does, through its
//! recent changes, and answers with keys and rows. The mirror's `follower.rs` asks for those, one request after
//! another, so a later answer is never older than an earlier one. Whenever the source cannot name all that has changed,
//! the follower makes a *pass* over all rows, with the changes going on between its pages. `runner.rs` is the consumer
//! that stores each answer together with the `watermark.rs`, under the lease of any projection.

pub(crate) mod follower;
mod frame;
pub(crate) mod runner;
pub(crate) mod source;
mod watermark;

use std::any::{TypeId, type_name};

use bombay_runtime::platform::Shared;

use crate::domain::codec;
use crate::domain::key::{bytes_of, key_text};
use crate::domain::projection::check_row_key;
use crate::domain::tenant::Tenant;
use crate::engine::consumer::projection::copy::RowMap;
use crate::engine::consumer::projection::keys::RowKeys;
use crate::{Error, Key, Projection, Stored};

/// The rows of a projection, as other services may copy them. [`#[offer]`](macro@crate::offer) implements it.
///
/// See [`#[offer]`](macro@crate::offer) for an example.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an offer",
    note = "put `#[bombay::offer(..)]` on its definition"
)]
pub trait Offer: Stored {
    /// The name by which services know the offer: 1 to 64 letters, digits, `_`, `-` or `.`.
    const NAME: &'static str;
    /// The offer's version. A change that its mirrors could not read is a second offer, with a higher version.
    const VERSION: u32 = 1;
    /// The names of the services that may mirror it.
    const TO: &'static [&'static str];
    /// The projection whose rows are offered, under their own keys.
    type Of: Projection;

    /// What other services get of one row, if anything. It must depend on nothing else.
    fn render(key: &<Self::Of as Projection>::Key, row: Self::Of) -> Option<Self>;
}

/// A projection whose rows are copied from another service's [`Offer`]. [`#[mirror]`](macro@crate::mirror) implements
/// it.
///
/// ```
/// # use bombay::{Options, Store};
/// #[bombay::mirror(name = "members", from = "library", key = String)]
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Reader { overdue: u32 }
/// # #[bombay::command_bus(mirrors(Reader))] struct ReadingRoom;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
///
/// // In a test, fixed rows stand in for the library's.
/// let options = Options::new(Store::memory()).stand_in([("ann".to_owned(), Reader { overdue: 2 })]);
/// let room = ReadingRoom::open(options).await?;
/// assert_eq!(room.view::<Reader>().caught_up().get(&"ann".to_owned()).await?.unwrap().overdue, 2);
/// # Ok(()) }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a mirror",
    note = "put `#[bombay::mirror(..)]` on its definition"
)]
pub trait Mirror: Projection {
    /// The name of the service that makes the offer.
    const FROM: &'static str;
    /// The offer's name.
    const OFFER: &'static str = Self::NAME;
    /// The offer's version.
    const OFFER_VERSION: u32 = 1;

    /// The keys whose rows must be there before the mirror first counts as converged.
    fn required() -> Vec<Self::Key> {
        Vec::new()
    }
}

/// A [`Mirror`] without its type.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) mirror: TypeId,
    pub(crate) keys: RowKeys<'static>,
    pub(crate) from: &'static str,
    pub(crate) offer: (&'static str, u32),
    pub(crate) is_per_tenant: bool,
    pub(crate) key_text: fn(&[u8]) -> String,
    /// Reads an offered key and row, and encodes the row as the mirror stores it.
    pub(crate) adapt: Recode<Vec<u8>>,
}

type Recode<Row> = fn(&[u8], &[u8]) -> Result<Row, Error>;

impl Terms {
    pub(crate) fn of<M: Mirror>() -> Self {
        Self {
            mirror: TypeId::of::<M>(),
            keys: RowKeys::new(M::NAME, M::VERSION),
            from: M::FROM,
            offer: (M::OFFER, M::OFFER_VERSION),
            is_per_tenant: !M::__IS_SHARED,
            key_text: key_text::<M::Key>,
            adapt: |key, row| {
                if M::Key::read(key).is_none_or(|read| bytes_of(&read) != key) {
                    return Err(Error::Unreadable(format!("its key as a `{}`", type_name::<M::Key>())));
                }
                // With its hash sets sorted, a row that has not changed has the same bytes as before.
                codec::encode_command(&codec::decode::<M>(row)?)
            },
        }
    }
}

/// The rows that a mirror is given in place of its source's.
#[derive(Clone)]
pub(crate) struct StandIn {
    pub(crate) mirror: TypeId,
    pub(crate) type_name: &'static str,
    pub(crate) rows: Result<Shared<RowMap>, Error>,
}

impl StandIn {
    pub(crate) fn of<M: Mirror>(rows: impl IntoIterator<Item = (M::Key, M)>) -> Self {
        let encode = |(key, row): (M::Key, M)| {
            let key = bytes_of(&key);
            check_row_key(&key)?;
            Ok(((Tenant::DEFAULT, key), Some(codec::encode_command(&row)?)))
        };
        let rows = rows.into_iter().map(encode).collect::<Result<_, Error>>().map(Shared::new);
        Self { mirror: TypeId::of::<M>(), type_name: type_name::<M>(), rows }
    }
}
