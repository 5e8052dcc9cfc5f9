//! Hands events to an outside system. The checkpoint follows the write, so it is at least once.

use bombay_runtime::platform::{BoxFuture, Shared};
use bombay_runtime::{MaybeSend, MaybeSync};

use super::{Consumer, Delivery, Setback, Sources};
use crate::engine::record;
use crate::store::port::{Commit, Record};
use crate::{Aggregate, Error, Receives, Sink};

pub(in crate::engine) type Source<S> = for<'a> fn(&'a S, &'a Record) -> BoxFuture<'a, Result<(), Error>>;

pub(in crate::engine) fn source<S: Receives<A>, A: Aggregate>() -> Source<S> {
    |sink, record| {
        Box::pin(async {
            sink.receive(&record::recorded::<A>(record)?).await.map_err(|error| Error::of_handler(&*error))
        })
    }
}

pub(in crate::engine) struct Feeder<P, S> {
    pub(in crate::engine) parts: Shared<P>,
    pub(in crate::engine) sink: fn(&P) -> &S,
    pub(in crate::engine) sources: Sources<Source<S>>,
}

impl<P: MaybeSend + MaybeSync + 'static, S: Sink> Consumer for Feeder<P, S> {
    type Work = ();

    const ACTS_OUTSIDE: bool = true;

    fn lane(&self, record: &Record) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.sources.lane(record))
    }

    async fn handle(&self, (): &mut (), Delivery { record, .. }: &Delivery) -> Result<(), Setback> {
        Ok(self.sources.require(record)?((self.sink)(&self.parts), record).await?)
    }

    fn finish(&self, (): &mut (), _: &mut Commit) {}
}
