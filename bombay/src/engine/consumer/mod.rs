//! Consumers, which read the log in order: sagas, workflows, the senders of their commands, projections and sinks.
//!
//! Each implements [`Consumer`], and one loop in `runner` drives them all: read the records after the checkpoint,
//! handle them, commit. The checkpoint passes a record only in the commit that applies it or makes it a dead letter, or
//! marks it as `overtaken` or its tenant as `behind`.

pub(crate) mod behind;
mod calls;
pub(crate) mod changes;
pub(crate) mod checkpoint;
pub(crate) mod dead_letter;
pub(crate) mod dispatch;
pub(crate) mod expiry;
pub(crate) mod handle;
pub(crate) mod hold;
pub(crate) mod options;
pub(crate) mod overtaken;
mod parking;
pub(crate) mod projection;
pub(crate) mod reactor;
pub(crate) mod refusal_marks;
pub(crate) mod runner;
pub(crate) mod saga;
pub(crate) mod sending;
pub(crate) mod sink;
pub(crate) mod status;
pub(crate) mod tail;
pub(crate) mod upstream;
pub(crate) mod watchdog;
mod window;
pub(crate) mod workflow;

use bombay_runtime::platform::Shared;
use bombay_runtime::{MaybeSend, MaybeSync};
use tokio::sync::watch;

use self::changes::{RecentChanges, States};
use self::checkpoint::Followed;
use self::options::{Concurrency, History};
use self::projection::catalog::Catalog;
use self::upstream::Upstream;
use self::watchdog::Watchdog;
use self::workflow::waiters::Waiters;
use crate::domain::order::Incarnation;
use crate::engine::journal::decoded::Decoded;
use crate::store::leases::Fence;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::Commit;
use crate::{Error, OnFailure, Position, Timestamp};

/// A record that is to be handled by one consumer.
pub(crate) struct Delivery {
    pub(crate) record: Shared<Decoded>,
    /// The store's incarnation from before the record was read.
    pub(crate) incarnation: Incarnation,
    /// Records with the same ordering key are handled in order, and wait behind one that has failed. The key has its
    /// tenant's prefix.
    pub(crate) ordering_key: Vec<u8>,
    pub(crate) partition: Partition,
    /// The error, if the consumer could not work out an ordering key. The record's stream name is then used as the key.
    pub(crate) routing_error: Option<Error>,
    /// True when a dead letter is being retried.
    pub(crate) is_retry: bool,
    /// How often the record has failed before.
    pub(crate) failures: u32,
    /// Set if the consumer only [follows](crate::ConsumerOptions::follow_history) the log as it was at its first start.
    pub(crate) followed: Option<Followed>,
    /// Limits how long the application's code may take over the record.
    pub(crate) watchdog: Shared<Watchdog>,
}

impl Delivery {
    /// Whether the record's ordering key is unknown because this release cannot read the record.
    fn lacks_key(&self) -> bool {
        self.routing_error.as_ref().is_some_and(Error::needs_other_release)
    }
}

/// Why a consumer did not handle a record, and so what becomes of the record.
#[derive(Debug)]
pub(crate) enum HandleError {
    /// Handling the record failed. The consumer's [`OnFailure`](crate::OnFailure) decides what happens.
    Failed(Error),
    /// Trying again would not help. The record becomes a dead letter, and later records of its ordering key go on.
    Unhandled(String),
    /// Like `Unhandled`, but another release may know what this one does not, so each start tries the record again.
    Unknown(String),
    /// The record becomes a dead letter, and later records of its ordering key wait until an operator acts, whatever
    /// the consumer's `OnFailure` says.
    #[cfg_attr(not(feature = "multi-thread"), expect(dead_code))]
    Parked(String),
    /// Like `Parked`, but other code may be able to handle the record, so each start tries it again.
    Stuck(String),
    /// The record has a retry policy of its own. It becomes a dead letter that is retried at this time, and later records
    /// of its ordering key wait for it.
    RetryAt(Timestamp, Error),
    /// The fault is the store's or the node's, not the record's, so the whole batch is tried again.
    Interrupted(Error),
}

impl From<Error> for HandleError {
    fn from(error: Error) -> Self {
        match error {
            Error::Store(_)
            | Error::ShutDown
            | Error::Busy
            | Error::Moved
            | Error::Unavailable(_)
            | Error::Paused(_) => Self::Interrupted(error),
            error => Self::Failed(error),
        }
    }
}

impl HandleError {
    /// Adds `what`, the name of the event or command that failed, to an error that will be shown in a dead letter.
    pub(crate) fn naming(what: &str, error: Error) -> Self {
        match error.into() {
            Self::Failed(Error::Unreadable(cause)) => Self::Failed(Error::Unreadable(format!("{cause}, for {what}"))),
            Self::Failed(error) if !error.needs_other_release() => {
                Self::Failed(Error::Handler(format!("{what}: {error}")))
            }
            other => other,
        }
    }
}

/// One kind of reader of the log. For each batch the runner calls `begin`, `prepare`, `handle` for each record,
/// `complete`, `finish`, and after a successful commit `committed`. In a sliding window, each record is a batch of its own that
/// is not prepared.
pub(crate) trait Consumer: MaybeSend + MaybeSync + 'static {
    /// What the current batch has changed so far. It is dropped if the commit fails.
    type Batch: Default + MaybeSend;

    /// Whether handling a record does something outside the batch's commit, such as sending a command. The checkpoint
    /// is then saved even if the commit holds nothing else, so that a restart repeats as little as possible.
    const HAS_SIDE_EFFECTS: bool = false;

    /// Whether a dead letter must be durable before a later record with the same ordering key is handled.
    const COMMITS_DEAD_LETTERS_FIRST: bool = false;

    /// Whether the consumer stalls while another service is down. Such a stall does not make this node unready.
    const NEEDS_OTHER_SERVICE: bool = false;

    /// What it means for this consumer to follow history and send nothing. Most have no state to regain, and skip it.
    const FOLLOWING: History = History::Skip;

    /// Whether the consumer starts at the end of the log, whatever its options say.
    const SKIPS_HISTORY: bool = false;

    /// The record's bare [ordering key](Delivery::ordering_key), or `None` if the record is not for this consumer.
    fn ordering_key(&self, record: &Decoded) -> Result<Option<Vec<u8>>, Error>;

    /// Like `ordering_key`, for the tombstone of a purged instance. Most consumers have nothing to do for one.
    fn key_of_tombstone(&self, _: &Decoded) -> Option<Vec<u8>> {
        None
    }

    /// For a consumer that works on a sliding window: how many keys it handles at once, unless its options say.
    fn concurrency(&self, _: OnFailure) -> Option<Concurrency> {
        None
    }

    /// Whether this is a projection that runs on all nodes, each with its partitions' rows.
    fn is_split(&self) -> bool {
        false
    }

    /// For a consumer that cannot be split over nodes by ordering key: the one partition whose holder runs all of it.
    fn pinned_to(&self) -> Option<Partition> {
        None
    }

    /// Whether later records of a key go on waiting behind a dead letter that has used up its retries.
    fn keeps_order(&self) -> bool {
        true
    }

    /// Whether the record is handled even while earlier records of its key are parked.
    fn jumps_queue(&self, _: &Decoded) -> bool {
        false
    }

    /// Whether the record says only that the dead letter which holds up its key should be retried now.
    fn hurries(&self, _: &Decoded) -> bool {
        false
    }

    /// Whether the consumer takes the place of another, whose results it must build again from the whole log.
    fn is_rebuilding(&self) -> impl Future<Output = Result<bool, Error>> + MaybeSend {
        async { Ok(false) }
    }

    /// A reason not to start the consumer at all. Its checkpoint then stays where it is, and `settle` ignores it.
    fn cannot_run(&self) -> Option<Error> {
        None
    }

    /// Begins a batch. What the consumer keeps between batches moves into it, and back in `committed`, so that a
    /// failure drops all of it.
    fn begin(&self) -> Self::Batch {
        Self::Batch::default()
    }

    /// Lets the consumer fetch or send for many records at once, before `handle` is called for each in turn.
    fn prepare(&self, _: &mut Self::Batch, _: &[&Delivery]) -> impl Future<Output = ()> + MaybeSend {
        async {}
    }

    /// Handles one record. If this fails, it must leave nothing in `batch` that a retry of the record would do again.
    fn handle(
        &self,
        batch: &mut Self::Batch,
        delivery: &Delivery,
    ) -> impl Future<Output = Result<(), HandleError>> + MaybeSend;

    /// Adds to the commit what follows from the batch's changes as a whole, and may need reads of its own.
    fn complete(&self, _: &mut Self::Batch, _: &mut Commit) -> impl Future<Output = Result<(), Error>> + MaybeSend {
        async { Ok(()) }
    }

    /// Moves the batch's changes into the commit that also holds the new checkpoint.
    fn finish(&self, batch: &mut Self::Batch, commit: &mut Commit);

    /// Runs once the batch is durable.
    fn committed(&self, _: Self::Batch) {}

    /// Adds to the commit that discards the dead letter at a position, to delete what was kept for its retry. It fails
    /// with [`Error::Invalid`] if the record must not be discarded.
    fn discarding(&self, _: Position, _: &mut Commit) -> impl Future<Output = Result<(), Error>> + MaybeSend {
        async { Ok(()) }
    }

    /// Runs after the runner has reloaded its checkpoint. Another node may have run the consumer in the meantime.
    fn reloaded(&self) {}

    /// The rows that the consumer has changed lately, if it is a projection.
    fn recent_changes(&self) -> Option<watch::Receiver<RecentChanges>> {
        None
    }

    /// The consumer's indexes, if it is a projection.
    fn catalog(&self) -> Option<Shared<Catalog>> {
        None
    }

    /// How the consumer stands with its source, if it is a mirror.
    fn upstream(&self) -> Option<Shared<Upstream>> {
        None
    }

    /// Runs at each load, before anything is written for these partitions. The commit is empty, and has the runner's fences.
    fn take_over(&self, _: Partitions, _: Commit) -> impl Future<Output = Result<(), Error>> + MaybeSend {
        async { Ok(()) }
    }

    /// Whether the consumer has work that no record asks for, such as building an index.
    fn has_upkeep(&self) -> bool {
        false
    }

    /// Waits until `has_upkeep` holds, if that can come about between two steps of the runner.
    fn until_upkeep(&self) -> impl Future<Output = ()> + MaybeSend {
        std::future::pending()
    }

    /// Does a short piece of that work, between two batches. The commit is as for `take_over`.
    fn upkeep(&self, _: Commit) -> impl Future<Output = Result<(), Error>> + MaybeSend {
        async { Ok(()) }
    }

    /// Tells those who read the consumer's rows how it stands. That is not known from a change of leases to the next load.
    fn announce(&self, _: States) {}

    /// Those who wait for an instance to end, if the consumer is a workflow.
    fn waiters(&self) -> Option<Shared<Waiters>> {
        None
    }

    /// Runs before a consumer that has no checkpoint starts, to delete any data left by an earlier consumer of the same
    /// name.
    fn reset(&self, _: &[Fence]) -> impl Future<Output = Result<(), Error>> + MaybeSend {
        async { Ok(()) }
    }

    /// Runs when the consumer reaches the end of the log for the first time since the bus opened or, if it is a
    /// projection, since its leases changed. It is given the partitions that it has here.
    fn caught_up(&self, _: Partitions, _: &[Fence]) -> impl Future<Output = Result<(), Error>> + MaybeSend {
        async { Ok(()) }
    }
}

/// A consumer's handler for each aggregate that it listens to, found by the prefix of that aggregate's streams.
pub(crate) struct Sources<H>(Vec<(Vec<u8>, H)>);

impl<H> Sources<H> {
    pub(crate) fn new() -> Self {
        Self(Vec::new())
    }

    pub(crate) fn add(&mut self, prefix: Vec<u8>, handler: H) {
        self.0.push((prefix, handler));
    }

    pub(crate) fn with_prefix(&mut self, prefix: &[u8]) -> impl Iterator<Item = &mut H> {
        self.0.iter_mut().filter(move |(own, _)| own == prefix).map(|(_, handler)| handler)
    }

    fn of(&self, record: &Decoded) -> Option<&H> {
        self.0.iter().find(|(prefix, _)| record.bare_stream().starts_with(prefix)).map(|(_, handler)| handler)
    }

    /// Uses the record's stream as its ordering key, which keeps each aggregate instance's events in order.
    fn ordering_key(&self, record: &Decoded) -> Option<Vec<u8>> {
        self.of(record).map(|_| record.bare_stream().into())
    }

    /// The handler for `record`. Fails if there is none, as when a dead letter is retried after the consumer has
    /// stopped listening to its aggregate.
    fn require(&self, record: &Decoded) -> Result<&H, HandleError> {
        self.of(record).ok_or_else(|| HandleError::Unhandled("nothing listens to its aggregate any more".into()))
    }
}
