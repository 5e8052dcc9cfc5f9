//! The one loop behind sagas, their commands, projections and sinks: read after the checkpoint,
//! handle, commit.
//!
//! The checkpoint passes a record only in the commit that applies it or makes it a dead letter.

pub(crate) mod changes;
mod checkpoint;
pub(super) mod dispatch;
pub(crate) mod letter;
pub(crate) mod options;
mod parking;
pub(crate) mod projection;
pub(crate) mod reactor;
pub(super) mod runner;
pub(crate) mod saga;
pub(crate) mod sink;
pub(crate) mod status;

use bombay_runtime::{MaybeSend, MaybeSync};
use tokio::sync::watch;

use self::changes::Recent;
use crate::Error;
use crate::store::leases::Fence;
use crate::store::partition::Partition;
use crate::store::port::{Commit, Record};

pub(super) struct Delivery {
    pub(super) record: Record,
    /// Records with one lane are handled in order, and wait behind one that failed.
    pub(super) lane: Vec<u8>,
    pub(super) partition: Partition,
    /// Why its lane could not be worked out. It is then in its own stream's.
    pub(super) unplaced: Option<Error>,
    /// It comes from the dead letters.
    pub(super) is_retry: bool,
}

/// The deliveries of each lane, in their order.
pub(super) fn by_lane<'a>(deliveries: &[&'a Delivery]) -> Vec<Vec<&'a Delivery>> {
    let mut lanes = std::collections::BTreeMap::<&[u8], Vec<&Delivery>>::new();
    for delivery in deliveries {
        lanes.entry(&delivery.lane).or_default().push(delivery);
    }
    lanes.into_values().collect()
}

#[derive(Debug)]
pub(super) enum Setback {
    /// The record could not be handled, and the failure policy decides what happens.
    Failed(Error),
    /// Nothing handles the record. It becomes a dead letter that holds up no other.
    Unwanted(String),
    /// It becomes a dead letter that holds up its lane until an operator acts, whatever the policy.
    #[cfg_attr(not(feature = "zenoh"), expect(dead_code))]
    Held(String),
    /// The fault is not the record's, so the whole batch is tried again.
    Interrupted(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        match error {
            Error::Store(_) | Error::ShutDown | Error::Busy | Error::Moved | Error::Unavailable(_) => {
                Self::Interrupted(error)
            }
            error => Self::Failed(error),
        }
    }
}

pub(super) trait Consumer: MaybeSend + MaybeSync + 'static {
    /// What a batch has changed so far.
    type Work: Default + MaybeSend;

    /// Whether handling a record does something that is not in the commit. Then the checkpoint
    /// is saved even when the commit holds nothing else.
    const ACTS_OUTSIDE: bool = false;

    /// Whether a dead letter must be durable before a later record of its lane is handled.
    const COMMITS_LETTERS_FIRST: bool = false;

    /// Whether it stalls when another service is down, which says nothing about this one's health.
    const WAITS_FOR_OTHERS: bool = false;

    /// `None` for a record that is not routed to this consumer.
    fn lane(&self, record: &Record) -> Result<Option<Vec<u8>>, Error>;

    /// The one lease under which all of it runs, if its lanes cannot be spread over nodes.
    fn pinned(&self) -> Option<Partition> {
        None
    }

    /// Whether a record goes on holding up its lane once its retries are used up.
    fn keeps_order(&self) -> bool {
        true
    }

    /// Why it is not started at all. Its checkpoint then stays, and nobody waits for it.
    fn cannot_run(&self) -> Option<Error> {
        None
    }

    /// A chance to start on many records at once, before each is handled in turn.
    fn prepare(&self, _: &mut Self::Work, _: &[&Delivery]) -> impl Future<Output = ()> + MaybeSend {
        async {}
    }

    /// If this fails, `work` must hold nothing that a retry would do again.
    fn handle(
        &self,
        work: &mut Self::Work,
        delivery: &Delivery,
    ) -> impl Future<Output = Result<(), Setback>> + MaybeSend;

    fn finish(&self, work: &mut Self::Work, commit: &mut Commit);

    fn committed(&self, _: Self::Work) {}

    /// Runs once it has started again from what is stored, which it may not have written itself.
    fn reloaded(&self) {}

    /// What it has changed lately, if it has rows.
    fn recent(&self) -> Option<watch::Receiver<Recent>> {
        None
    }

    /// Runs before a consumer with no checkpoint starts.
    fn reset(&self, _: &[Fence]) -> impl Future<Output = Result<(), Error>> + MaybeSend {
        async { Ok(()) }
    }

    /// Runs when it has first reached the end of the log.
    fn caught_up(&self, _: &[Fence]) -> impl Future<Output = Result<(), Error>> + MaybeSend {
        async { Ok(()) }
    }
}

/// A consumer's handler for each aggregate that it listens to.
pub(super) struct Sources<H>(Vec<(Vec<u8>, H)>);

impl<H> Sources<H> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn add(&mut self, prefix: Vec<u8>, handler: H) {
        self.0.push((prefix, handler));
    }

    pub(super) fn of(&self, record: &Record) -> Option<&H> {
        self.0.iter().find(|(prefix, _)| record.stream.starts_with(prefix)).map(|(_, handler)| handler)
    }

    /// The source's stream as the lane, which keeps each aggregate's events in order.
    pub(super) fn lane(&self, record: &Record) -> Option<Vec<u8>> {
        self.of(record).map(|_| record.stream.clone())
    }

    /// For a dead letter from a source that has since been removed.
    pub(super) fn require(&self, record: &Record) -> Result<&H, Setback> {
        self.of(record).ok_or_else(|| Setback::Unwanted("nothing listens to its aggregate any more".into()))
    }
}
