//! A record with what has been decoded of it, so that the consumers which share it decode it once.

use std::any::Any;
use std::ops::Deref;
use std::sync::OnceLock;

use super::record::{self, Body};
use crate::domain::tenant::{self, Tenant};
use crate::store::port::Record;
use crate::{Aggregate, Error, Recorded};

pub(crate) struct Decoded {
    record: Record,
    pub(crate) tenant: Tenant,
    body: OnceLock<Result<Box<Body>, Error>>,
    /// The `Recorded<A>` of the aggregate that the stream's name stands for. A log holds the events of all aggregates.
    event: OnceLock<Result<Box<dyn Any + Send + Sync>, Error>>,
}

impl Decoded {
    pub(crate) fn new(record: Record) -> Self {
        Self { tenant: Tenant::of(&record.stream), record, body: OnceLock::new(), event: OnceLock::new() }
    }

    pub(crate) fn bare_stream(&self) -> &[u8] {
        tenant::bare(&self.record.stream)
    }

    pub(crate) fn body(&self) -> Result<&Body, Error> {
        self.body.get_or_init(|| Body::of(&self.record).map(Box::new)).as_deref().map_err(Error::clone)
    }

    pub(crate) fn recorded<A: Aggregate>(&self) -> Result<&Recorded<A>, Error> {
        let event = self.event.get_or_init(|| Ok(Box::new(record::recorded::<A>(&self.record)?)));
        let event = event.as_deref().map_err(Error::clone)?.downcast_ref();
        event.ok_or_else(|| Error::Wiring(format!("two aggregates have the stored name `{}`", A::NAME)))
    }
}

impl Deref for Decoded {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}
