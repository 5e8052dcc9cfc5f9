//! Hands events to an outside system. The checkpoint is saved afterwards, so each event is delivered at least once.

use std::time::Duration;

use bombay_runtime::platform::{BoxFuture, Shared};
use bombay_runtime::{MaybeSend, MaybeSync};

use super::options::Concurrency;
use super::{Consumer, Delivery, HandleError, Sources};
use crate::engine::context::EngineContext;
use crate::engine::journal::decoded::Decoded;
use crate::store::port::{Commit, Record};
use crate::{Aggregate, Error, OnFailure, Receives, Sink};

/// Unless its options say otherwise, a sink gets its events in the log's order, but a slow one is overtaken.
const CONCURRENCY: Concurrency = Concurrency { after: Duration::from_secs(1), ..Concurrency::always(64) };

pub(crate) type Source<S> = for<'a> fn(&'a S, &'a Decoded) -> BoxFuture<'a, Result<(), Error>>;

pub(crate) fn source<S: Receives<A>, A: Aggregate>() -> Source<S> {
    |sink, record| {
        let event = record.recorded::<A>();
        Box::pin(async { sink.receive(event?).await.map_err(|error| Error::of_handler(&*error)) })
    }
}

pub(crate) struct SinkRunner<P, S> {
    pub(crate) context: Shared<EngineContext>,
    pub(crate) parts: Shared<P>,
    pub(crate) sink: fn(&P) -> &S,
    pub(crate) sources: Sources<Source<S>>,
}

impl<P: MaybeSend + MaybeSync + 'static, S: Sink> Consumer for SinkRunner<P, S> {
    type Batch = ();

    const HAS_SIDE_EFFECTS: bool = true;

    fn ordering_key(&self, record: &Decoded) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.sources.ordering_key(record))
    }

    /// A sink that stops at a failure must not have been given any later event.
    fn concurrency(&self, on_failure: OnFailure) -> Option<Concurrency> {
        Some(if on_failure == OnFailure::Stop { Concurrency::always(1) } else { CONCURRENCY })
    }

    async fn handle(&self, (): &mut (), delivery: &Delivery) -> Result<(), HandleError> {
        let (record, source) = (&*delivery.record, self.sources.require(&delivery.record)?);
        let keys = self.context.keyring.keys_for(&record.tenant, &record.body).await?;
        // Other consumers share the record's event, and must not find its personal values opened.
        let own = (!keys.is_empty()).then(|| Decoded::new(Record::clone(record)));
        let receiving = keys.reveal(|| Ok(source((self.sink)(&self.parts), own.as_ref().unwrap_or(record))))?;
        Ok(delivery.watchdog.limit(delivery, receiving).await??)
    }

    fn finish(&self, (): &mut (), _: &mut Commit) {}
}
