//! Finds the rows that a batch's later events will need, so that they are fetched together.
//!
//! Only a handler knows its rows, so the handlers are run ahead of their turn and their changes are dropped. The first
//! look shows them no row at all, which reveals the first row of each. That is all that most projections need. Further
//! looks show them the rows as they are before the events in between, and a handler may not expect that.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use bombay_runtime::platform::{Shared, catch_panic};

use super::{KnownRows, Projector, RowKey};
use crate::domain::projection::RowBytes;
use crate::engine::journal::decoded::Decoded;
use crate::{Position, Projection, Rows};

/// The events of a batch that may still need a row which has not been fetched.
#[derive(Default)]
pub(super) struct Upcoming {
    records: Vec<Shared<Decoded>>,
    has_looked: bool,
}

impl Upcoming {
    pub(super) fn new(records: Vec<Shared<Decoded>>) -> Self {
        Self { records, has_looked: false }
    }
}

impl<P: Projection> Projector<P> {
    /// The keys of rows that events above `after` will ask for, and that are not among the `known`.
    pub(super) fn look_ahead(&self, upcoming: &mut Upcoming, after: Position, known: &KnownRows) -> BTreeSet<RowKey> {
        let (is_first, no_rows, mut keys) =
            (!std::mem::replace(&mut upcoming.has_looked, true), RowBytes::new(), BTreeSet::new());
        upcoming.records.retain(|record| {
            let fetched = known.of(&record.tenant);
            let may_run = record.position > after && (is_first || self.takes_early_rows.load(Relaxed));
            let Some(key) =
                may_run.then(|| self.missing_row(record, if is_first { &no_rows } else { fetched })).flatten()
            else {
                return false;
            };
            let is_new = !fetched.contains_key(&key);
            keys.extend(is_new.then(|| (record.tenant.clone(), key)));
            // An event is run again only while that finds something new, so the cost does not grow with the square.
            is_first || is_new
        });
        keys
    }

    fn missing_row(&self, record: &Decoded, rows: &RowBytes) -> Option<Vec<u8>> {
        let (source, mut early) = (self.sources.of(record)?, Rows::early(rows));
        if catch_panic(|| (source.fold)(&mut early, record)).is_err() && !rows.is_empty() {
            self.takes_early_rows.store(false, Relaxed);
        }
        early.take_missing()
    }
}
