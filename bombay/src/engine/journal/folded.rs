//! The state of an aggregate or saga with its type erased, for the console.

use std::collections::BTreeSet;
use std::fmt::Debug;

use super::fold::{EventSourced, Instance, StreamInfo};
use super::snapshot;
use crate::Version;
use crate::domain::personal::stored::KeyId;
use crate::engine::panic_to_error;
use crate::store::port::{Pending, Port};

pub(crate) struct Folded {
    pub(crate) state: Box<dyn Debug + Send + Sync>,
    pub(crate) info: StreamInfo,
    /// The keys of the personal values that the state may have.
    pub(crate) subjects: BTreeSet<KeyId>,
}

/// Folds a stream up to a version, or to its end if it has not reached that.
pub(crate) type Fold = for<'a> fn(&'a dyn Port, &'a [u8], Version) -> Pending<'a, Folded>;

pub(crate) fn fold<'a, T: EventSourced>(store: &'a dyn Port, stream: &'a [u8], until: Version) -> Pending<'a, Folded> {
    Box::pin(async move {
        let mut start = snapshot::latest::<T>(store, stream).await?;
        if start.info.version > until {
            start = panic_to_error(|| Ok(Instance::initial()))?;
        }
        let Instance { state, info, subjects, .. } =
            start.catch_up(store, stream, |record, _| record.version <= until).await?;
        Ok(Folded { state: Box::new(state), info, subjects })
    })
}
