//! Hands events to an outside system. The checkpoint is saved afterwards, so each event is delivered at least once.

use bombay_runtime::platform::{BoxFuture, Shared};
use bombay_runtime::{MaybeSend, MaybeSync};

use super::{Consumer, Delivery, HandleError, Sources};
use crate::engine::journal::record;
use crate::store::port::{Commit, Record};
use crate::{Aggregate, Error, Receives, Sink};

pub(crate) type Source<S> = for<'a> fn(&'a S, &'a Record) -> BoxFuture<'a, Result<(), Error>>;

pub(crate) fn source<S: Receives<A>, A: Aggregate>() -> Source<S> {
    |sink, record| {
        Box::pin(async {
            sink.receive(&record::recorded::<A>(record)?).await.map_err(|error| Error::of_handler(&*error))
        })
    }
}

pub(crate) struct SinkRunner<P, S> {
    pub(crate) parts: Shared<P>,
    pub(crate) sink: fn(&P) -> &S,
    pub(crate) sources: Sources<Source<S>>,
}

impl<P: MaybeSend + MaybeSync + 'static, S: Sink> Consumer for SinkRunner<P, S> {
    type Batch = ();

    const HAS_SIDE_EFFECTS: bool = true;

    fn ordering_key(&self, record: &Record) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.sources.ordering_key(record))
    }

    async fn handle(&self, (): &mut (), delivery: &Delivery) -> Result<(), HandleError> {
        let receiving = self.sources.require(&delivery.record)?((self.sink)(&self.parts), &delivery.record);
        Ok(delivery.watchdog.limit(delivery, || true, receiving).await??)
    }

    fn finish(&self, (): &mut (), _: &mut Commit) {}
}
