//! How a projection takes an aggregate's events, and how a split one finds their partition keys.

use crate::bus::stream;
use crate::domain::key::{StartsWith, bytes_of, key_text, stored_key};
use crate::engine::journal::decoded::Decoded;
use crate::engine::panic_to_error;
use crate::wiring::Folds;
use crate::{Aggregate, Error, IdOf, Key, Projection, Recorded, Rows};

/// How a projection takes the events of one aggregate.
pub(crate) struct Source<P> {
    pub(super) fold: fn(&mut Rows<'_, P>, &Decoded) -> Result<(), Error>,
    pub(super) split: Option<Split>,
    /// Set if an instance's rows go when it is purged.
    pub(crate) owns_row: Option<OwnsRow>,
}

type OwnsRow = fn(id: &[u8], row_key: &[u8]) -> bool;
type FindKey = dyn Fn(&Decoded) -> Result<Option<Vec<u8>>, Error> + Send + Sync;

/// How a split projection finds the partition key of an event, and checks that a row has the same.
pub(super) struct Split {
    pub(super) key_of_event: Box<FindKey>,
    pub(super) key_of_row: fn(&[u8]) -> Result<Vec<u8>, Error>,
    /// Takes the partition key, and the row's key.
    pub(super) check_row: fn(&[u8], &[u8]) -> Result<(), Error>,
}

impl<P: Projection> Source<P> {
    pub(crate) fn new<A: Aggregate>() -> Self
    where
        P: Folds<A>,
    {
        let fold = |rows: &mut Rows<'_, P>, record: &Decoded| {
            P::fold(rows, record.recorded()?).map_err(|error| Error::of_handler(&*error))
        };
        Self { fold, split: None, owns_row: None }
    }

    /// Splits the events by their aggregate's id, which is known without decoding them.
    pub(crate) fn split_by_id<A: Aggregate, K: Key>(self) -> Self
    where
        IdOf<A>: StartsWith<K>,
        P::Key: StartsWith<K>,
    {
        self.split::<K>(|record| Ok(Some(bytes_of(stored_key::<IdOf<A>>(stream::parts(&record.stream)?.id)?.start()))))
    }

    pub(crate) fn split_by<A: Aggregate, K: Key>(self, correlate: fn(&Recorded<A>) -> Option<K>) -> Self
    where
        P::Key: StartsWith<K>,
    {
        self.split::<K>(move |record| panic_to_error(|| Ok(correlate(record.recorded()?).as_ref().map(bytes_of))))
    }

    fn split<K: Key>(
        self,
        key_of_event: impl Fn(&Decoded) -> Result<Option<Vec<u8>>, Error> + Send + Sync + 'static,
    ) -> Self
    where
        P::Key: StartsWith<K>,
    {
        let check_row = |partition_key: &[u8], row: &[u8]| {
            if bytes_of(stored_key::<P::Key>(row)?.start()) == partition_key {
                return Ok(());
            }
            let (own, row) = (key_text::<K>(partition_key), key_text::<P::Key>(row));
            Err(Error::Handler(format!(
                "an event with the partition key {own:?} touched the row {row:?}, which belongs to another; mend the handler, or find the key with `correlate`"
            )))
        };
        let key_of_row = |row: &[u8]| Ok(bytes_of::<K>(stored_key::<P::Key>(row)?.start()));
        Self { split: Some(Split { key_of_event: Box::new(key_of_event), key_of_row, check_row }), ..self }
    }
}
