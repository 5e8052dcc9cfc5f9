//! The one way in which commands that follow from the log are sent: a saga's, a schedule's and the inbox's.
//!
//! Records are sent in a sliding window, so their commands share syncs to disk and a slow one holds up only its key.
//! A command has the same id each time that its record is sent, so sending a record again has no second effect.

use std::time::Duration;

use bombay_runtime::{MaybeSend, MaybeSync, platform};

use super::options::{Concurrency, History};
use super::{Consumer, Delivery, HandleError};
use crate::bus::answer::{Failure, Outcome, StoredRefusal};
use crate::bus::call::Call;
use crate::engine::command::router::Router;
use crate::engine::journal::decoded::Decoded;
use crate::engine::time::backoff;
use crate::store::leases::Fence;
use crate::store::partition::Partitions;
use crate::store::port::Commit;
use crate::{Error, Metadata, OnFailure, Position, Reason};

/// The longest chain of causes that may follow from a caller's command, a deadline or a tick. The limit stops sagas
/// that would trigger each other for ever.
const MAX_CHAIN: u32 = 1_000;
/// For how many records commands are on their way at once, unless the consumer's options say.
const CONCURRENCY: Concurrency = Concurrency::always(1_024);
/// The same for calls. Those that wait for their turn at a slow effect take up room, and must leave some for other targets.
const CALL_CONCURRENCY: Concurrency = Concurrency { is_repeated: false, ..Concurrency::always(8_192) };
/// The first and the longest wait before a command that was answered with `Busy` is sent again.
const BUSY_DELAYS: (Duration, Duration) = (Duration::from_millis(5), Duration::from_secs(2));

/// Something that finds commands in records of the log. [`Sending`] makes a consumer of it.
pub(crate) trait CommandSource: MaybeSend + MaybeSync + 'static {
    /// See [`Consumer::ordering_key`].
    fn ordering_key(&self, record: &Decoded) -> Result<Option<Vec<u8>>, Error>;

    /// See [`Consumer::keeps_order`].
    fn keeps_order(&self) -> bool {
        true
    }

    /// Whether the commands are [calls](crate::engine::journal::call).
    fn makes_calls(&self) -> bool {
        false
    }

    /// See [`Consumer::hurries`].
    fn hurries(&self, _: &Decoded) -> bool {
        false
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
        match send(router, delivery, &call).await.map_err(undelivered)? {
            Ok(_) => {}
            Err(Failure::Refused(reason)) => on_refusal(index, &call, reason).map_err(undelivered)?,
            Err(Failure::NotSent(error) | Failure::Unknown(error)) => return Err(undelivered(error)),
        }
    }
    Ok(())
}

/// Sends `call`, and again after a growing, random pause for as long as the answer is `Busy`. That thins out a flood of
/// commands until it fits, and repeats none that were answered. It gives up once the whole consumer has stalled.
pub(super) async fn send(router: &Router, delivery: &Delivery, call: &Call) -> Result<Outcome, Error> {
    let (watchdog, mut refusals) = (&delivery.watchdog, 0);
    loop {
        // Only the interceptors are timed. The store, the cluster and side effects have time limits of their own.
        let outcome = watchdog.limit_in_line(delivery, || call.is_with_interceptor(), router.send(call)).await?;
        match &outcome {
            Err(Failure::NotSent(Error::Busy)) if !watchdog.has_run_out() => refusals += 1,
            Err(Failure::NotSent(_) | Failure::Unknown(_)) => return Ok(outcome),
            _ => {
                watchdog.note_progress();
                return Ok(outcome);
            }
        }
        let longest = backoff::exponential(BUSY_DELAYS.0, refusals, BUSY_DELAYS.1);
        platform::sleep(longest / 1_024 * (1 + platform::random_u64() % 1_024) as u32).await;
    }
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

impl<S: CommandSource> Consumer for Sending<S> {
    type Batch = Commit;

    const HAS_SIDE_EFFECTS: bool = true;
    const FOLLOWING: History = History::Read;

    fn ordering_key(&self, record: &Decoded) -> Result<Option<Vec<u8>>, Error> {
        self.0.ordering_key(record)
    }

    fn concurrency(&self, _: OnFailure) -> Option<Concurrency> {
        Some(if self.0.makes_calls() { CALL_CONCURRENCY } else { CONCURRENCY })
    }

    fn keeps_order(&self) -> bool {
        self.0.keeps_order()
    }

    fn hurries(&self, record: &Decoded) -> bool {
        self.0.hurries(record)
    }

    async fn handle(&self, writes: &mut Commit, delivery: &Delivery) -> Result<(), HandleError> {
        self.0.send(delivery, writes).await
    }

    fn finish(&self, writes: &mut Commit, commit: &mut Commit) {
        commit.merge(std::mem::take(writes));
    }

    async fn discarding(&self, position: Position, commit: &mut Commit) -> Result<(), Error> {
        self.0.discarding(position, commit).await
    }

    async fn caught_up(&self, _: Partitions, _: &[Fence]) -> Result<(), Error> {
        self.0.caught_up().await;
        Ok(())
    }
}
