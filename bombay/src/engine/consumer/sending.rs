//! The one way in which commands that follow from the log are sent: a saga's, a schedule's and the inbox's.
//!
//! A batch's records are sent concurrently, so that their commands share syncs to disk. Records with the same ordering
//! key are sent in order.
//! A command has the same id each time that its record is sent, so sending a record again has no second effect.

use std::collections::{BTreeMap, HashMap};

use bombay_runtime::{MaybeSend, MaybeSync};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::{Consumer, Delivery, HandleError};
use crate::bus::answer::{Failure, StoredRefusal};
use crate::bus::call::Call;
use crate::engine::command::router::Router;
use crate::store::leases::Fence;
use crate::store::port::{Commit, Record};
use crate::{Error, Metadata, Position, Reason};

/// The longest chain of causes that may follow from a caller's command, a deadline or a tick. The limit stops sagas
/// that would trigger each other for ever.
const MAX_CHAIN: u32 = 1_000;

/// Something that finds commands in records of the log. [`Sending`] makes a consumer of it.
pub(crate) trait CommandSource: MaybeSend + MaybeSync + 'static {
    /// See [`Consumer::COMMITS_DEAD_LETTERS_FIRST`].
    const COMMITS_DEAD_LETTERS_FIRST: bool = false;

    /// See [`Consumer::ordering_key`].
    fn ordering_key(&self, record: &Record) -> Result<Option<Vec<u8>>, Error>;

    /// See [`Consumer::keeps_order`].
    fn keeps_order(&self) -> bool {
        true
    }

    /// Sends the commands of one record with [`send_in_order`]. What it adds to `writes` is committed with the
    /// checkpoint that passes the record, also if it fails and the record becomes a dead letter.
    fn send(
        &self,
        delivery: &Delivery,
        writes: &mut Commit,
    ) -> impl Future<Output = Result<(), HandleError>> + MaybeSend;

    /// See [`Consumer::discarding`].
    fn discarding(&self, _: Position, _: &mut Commit) -> impl Future<Output = Result<(), Error>> + MaybeSend {
        async { Ok(()) }
    }

    /// See [`Consumer::caught_up`].
    fn caught_up(&self) -> impl Future<Output = ()> + MaybeSend {
        async {}
    }
}

/// The command that [`send_in_order`] stopped at.
pub(crate) struct Undelivered {
    /// The command's index among the calls.
    pub(crate) index: usize,
    pub(crate) error: Error,
}

/// Sends each call once the one before it is answered, and stops at the first that fails or could not be built.
/// A refusal is an answer, not a failure: it goes to `on_refusal` with the call's index, and the rest are still sent.
pub(crate) async fn send_in_order(
    router: &Router,
    delivery: &Delivery,
    calls: Vec<Result<Call, Error>>,
    mut on_refusal: impl FnMut(usize, &Call, Reason<StoredRefusal>) -> Result<(), Error>,
) -> Result<(), Undelivered> {
    for (index, call) in calls.into_iter().enumerate() {
        let undelivered = |error| Undelivered { index, error };
        let call = call.map_err(undelivered)?;
        // Only the interceptors are timed. The store, the cluster and side effects have time limits of their own.
        let sent = delivery.watchdog.limit(delivery, || call.is_with_interceptor(), router.send(&call)).await;
        match sent.map_err(undelivered)? {
            Ok(_) => {}
            Err(Failure::Refused(reason)) => on_refusal(index, &call, reason).map_err(undelivered)?,
            Err(Failure::NotSent(error) | Failure::Unknown(error)) => return Err(undelivered(error)),
        }
    }
    Ok(())
}

/// Fails if a record with the metadata `cause` lies so deep in a chain of causes that it may send no more commands.
pub(crate) fn check_chain(cause: &Metadata) -> Result<(), HandleError> {
    if cause.lineage.depth >= MAX_CHAIN {
        return Err(HandleError::Unhandled(Error::ChainTooLong(MAX_CHAIN).to_string()));
    }
    Ok(())
}

/// The consumer that sends the commands of `S`.
pub(crate) struct Sending<S>(pub(crate) S);

/// The result of sending one record's commands.
struct Sent {
    result: Result<(), HandleError>,
    writes: Commit,
}

#[derive(Default)]
pub(crate) struct Batch {
    /// The records that `prepare` has sent and `handle` has not come to yet.
    sent: HashMap<Position, Sent>,
    writes: Commit,
}

impl<S: CommandSource> Sending<S> {
    async fn send_record(&self, delivery: &Delivery) -> Sent {
        let mut writes = Commit::default();
        Sent { result: self.0.send(delivery, &mut writes).await, writes }
    }

    /// Sends the commands of records that share an ordering key, in order. It stops after the first record that fails,
    /// since the rest may have to wait behind its dead letter.
    async fn send_records(&self, deliveries: Vec<&Delivery>) -> Vec<(Position, Sent)> {
        let mut all = Vec::new();
        for delivery in deliveries {
            let sent = self.send_record(delivery).await;
            let has_failed = sent.result.is_err();
            all.push((delivery.record.position, sent));
            if has_failed {
                break;
            }
        }
        all
    }
}

impl<S: CommandSource> Consumer for Sending<S> {
    type Batch = Batch;

    const HAS_SIDE_EFFECTS: bool = true;
    const COMMITS_DEAD_LETTERS_FIRST: bool = S::COMMITS_DEAD_LETTERS_FIRST;

    fn ordering_key(&self, record: &Record) -> Result<Option<Vec<u8>>, Error> {
        self.0.ordering_key(record)
    }

    fn keeps_order(&self) -> bool {
        self.0.keeps_order()
    }

    async fn prepare(&self, batch: &mut Batch, deliveries: &[&Delivery]) {
        let mut by_key = BTreeMap::<&[u8], Vec<&Delivery>>::new();
        for delivery in deliveries {
            by_key.entry(&delivery.ordering_key).or_default().push(delivery);
        }
        let mut sending = FuturesUnordered::new();
        for deliveries in by_key.into_values() {
            sending.push(self.send_records(deliveries));
        }
        while let Some(sent) = sending.next().await {
            batch.sent.extend(sent);
        }
    }

    async fn handle(&self, batch: &mut Batch, delivery: &Delivery) -> Result<(), HandleError> {
        let Sent { result, writes } = match batch.sent.remove(&delivery.record.position) {
            Some(sent) => sent,
            None => self.send_record(delivery).await,
        };
        batch.writes.merge(writes);
        result
    }

    fn finish(&self, batch: &mut Batch, commit: &mut Commit) {
        commit.merge(std::mem::take(&mut batch.writes));
    }

    async fn discarding(&self, position: Position, commit: &mut Commit) -> Result<(), Error> {
        self.0.discarding(position, commit).await
    }

    async fn caught_up(&self, _: &[Fence]) -> Result<(), Error> {
        self.0.caught_up().await;
        Ok(())
    }
}
