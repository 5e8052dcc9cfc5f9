//! Drives one consumer, over this node's partitions, until the bus stops.
//!
//! A consumer that folds works on one batch at a time (`batch.rs`), and one that calls the outside on a sliding window
//! (`sliding.rs`).
//!
//! A tenant that must not hold up the others is set aside (`set_aside.rs`), and catches up later (`catch_up.rs`).
//!
//! When one record fails, it becomes a dead letter. After any other failure the runner drops what it holds in memory
//! and starts again from the stored checkpoint, which also tells it whether a commit with an unknown outcome landed.

mod batch;
mod calls;
mod catch_up;
mod progress;
mod read;
mod requests;
mod retry;
mod set_aside;
mod sliding;
mod start;
mod stored;
mod tenants;
mod unreadable;

use std::collections::HashMap;
use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use bombay_runtime::platform::{self, Shared, catch_panic_async};
use futures_util::future::{Either, select};
use tokio::sync::{mpsc, watch};

use self::calls::Calls;
use self::retry::Attempt;
use self::sliding::Sliding;
pub(crate) use self::start::start;
use self::tenants::Tenants;
use super::changes::States;
use super::changes::ViewState;
use super::checkpoint::Checkpoint;
use super::handle::{PendingRequest, Progress};
use super::hold::{self, Hold};
use super::options::{Concurrency, ConsumerOptions, History};
use super::parking::Parking;
use super::tail::TailReader;
use super::watchdog::Watchdog;
use super::window::Window;
use super::{Consumer, Delivery, HandleError};
use crate::domain::order::Incarnation;
use crate::engine::context::EngineContext;
use crate::engine::context::placement::Assignment;
use crate::engine::time::backoff::Backoff;
use crate::engine::until_stopped;
use crate::store::partition::{Partition, Partitions};
use crate::store::{leases::Fence, port::Commit};
use crate::{Error, Position, Timestamp};

/// Once the bus stops, how long a batch may take to reach its commit. The calls of a window get as long again to end.
const GRACE: Duration = Duration::from_secs(1);

/// How often a projection that is held before a rebuild looks whether it may begin.
const HOLD_POLL: Duration = Duration::from_millis(100);

struct Runner<C> {
    consumer: Shared<C>,
    context: Shared<EngineContext>,
    tail: TailReader,
    name: String,
    options: ConsumerOptions,
    /// How many calls a consumer with a sliding window makes at once. It is `None` for one that works on batches.
    concurrency: Option<Concurrency>,
    window: Window,
    sliding: Sliding,
    calls: Calls,
    /// The most records in the next batch. It shrinks after a failure, which the batch's size may have caused.
    batch_size: usize,
    /// What `batch_size` becomes if the batch that is being made succeeds.
    size_after_success: Option<usize>,
    /// See [`Consumer::pinned_to`].
    pin: Option<Partition>,
    /// The consumer's partitions whose leases this node holds, and the fences for them.
    owned: Partitions,
    fences: Vec<Fence>,
    /// The store's incarnation that those leases, and all that the runner holds in memory, belong to.
    incarnation: Incarnation,
    /// The partitions whose records the runner handles. This equals `owned`, except for a consumer that is pinned to a
    /// partition held here, which handles the records of all partitions.
    handles: Partitions,
    /// Every record up to here has been committed, or has a mark. It runs ahead of `saved` over records that change
    /// nothing.
    cursor: Position,
    saved: Checkpoint,
    parking: Parking,
    /// Where the pass over the dead letters that another release could not read goes on, until it has ended.
    untried_from: Option<Position>,
    /// The records whose SQL statements failed in the last commit. They fail with this error when the batch is redone.
    failed_sql: HashMap<Position, Error>,
    tenants: Tenants,
    /// Why the consumer has stopped for all tenants, until an operator resumes it.
    stopped: Option<String>,
    hold: Option<Hold>,
    /// Whether `cursor`, `saved`, `parking` and `tenants` agree with the store. If not, they are loaded before the next
    /// step.
    is_loaded: bool,
    has_caught_up: bool,
    progress: watch::Sender<Progress>,
    watchdog: Shared<Watchdog>,
}

/// What can wake a runner.
struct Inputs {
    requests: mpsc::Receiver<PendingRequest>,
    head: watch::Receiver<Position>,
    assignments: watch::Receiver<Assignment>,
    stop: watch::Receiver<bool>,
}

impl<C: Consumer> Runner<C> {
    async fn run(mut self, mut inputs: Inputs) {
        let mut stop = inputs.stop.clone();
        let grace = if self.concurrency.is_some() { 2 * GRACE } else { GRACE };
        let mut working = pin!(async {
            self.supervise(&mut inputs).await;
            // These commits only spare the next start some work, so a failure is ignored.
            if self.is_loaded && self.concurrency.is_some() && self.drain(GRACE).await.is_err() {
                return;
            }
            if self.is_loaded && self.hold.is_none() && self.unsaved(self.cursor) > 0 {
                let _ = self.commit(Commit::default(), self.cursor, self.handles).await;
            }
        });
        if until_stopped(&mut stop, &mut working).await.is_none() {
            platform::timeout(grace, working).await;
        }
    }

    async fn supervise(&mut self, inputs: &mut Inputs) {
        let (mut backoff, mut request) = (Backoff::default(), None);
        while !*inputs.stop.borrow() {
            // The leases come first, so that `end` is never from an earlier incarnation of the store than they are.
            self.follow_leases(&inputs.assignments.borrow_and_update());
            let end = *inputs.head.borrow_and_update();
            self.watchdog.begin_step();
            let stepped = catch_panic_async(self.step(end, request.take())).await;
            match stepped.unwrap_or_else(|panic| Err(Error::Panicked(panic.to_string()))) {
                Ok(()) => {
                    backoff = Backoff::default();
                    self.watchdog.end_step(self.stopped.is_some() || self.window.running() > 0);
                    self.publish();
                    request = self.wait_for_work(inputs).await;
                }
                Err(Error::Moved) => {
                    self.is_loaded = false;
                    self.context.placement.recheck_leases();
                    until_stopped(&mut inputs.stop, inputs.assignments.changed()).await;
                }
                // The store has been restarted or restored, which the lease manager has reported.
                Err(_) if self.context.incarnation() != self.incarnation => self.is_loaded = false,
                Err(error) => {
                    self.is_loaded = false;
                    if matches!(error, Error::Paused(_)) {
                        // The batch may have had records from the tail that are purged by now.
                        self.tail.forget();
                    }
                    let stalled = backoff.record(&self.name, error);
                    self.progress.send_modify(|progress| progress.trouble.clone_from(&stalled));
                    if let Some(stalled) = stalled {
                        self.consumer.announce(States::all(ViewState::Stalled));
                        std::iter::from_fn(|| inputs.requests.try_recv().ok())
                            .for_each(|(_, reply)| reply.send(Err(stalled.clone())));
                    }
                    until_stopped(&mut inputs.stop, backoff.pause()).await;
                }
            }
        }
    }

    /// Takes in the current leases, and plans a reload if one of the consumer's has come, gone or changed its epoch. A
    /// new epoch means that another node may have run the consumer in between. A new incarnation means that the store
    /// may have gone back.
    fn follow_leases(&mut self, leases: &Assignment) {
        if std::mem::replace(&mut self.incarnation, leases.incarnation) != leases.incarnation {
            self.failed_sql.clear();
            self.tenants.stopped.clear();
            self.consumer.announce(States::default());
            (self.is_loaded, self.has_caught_up, self.stopped) = (false, false, None);
            (self.cursor, self.untried_from) = (Position::ZERO, Some(Position::ZERO));
        }
        let pin = self.pin;
        let owned = pin.map_or(leases.owned, |pin| leases.owned.intersection(pin.into()));
        let fences = leases.fences(owned);
        if (owned, &fences) != (self.owned, &self.fences) {
            self.handles = if pin.is_some() && owned != Partitions::NONE { Partitions::ALL } else { owned };
            (self.owned, self.fences, self.is_loaded, self.stopped) = (owned, fences, false, None);
            (self.cursor, self.untried_from) = (Position::ZERO, Some(Position::ZERO));
            self.tenants.stopped.clear();
            self.consumer.announce(States::default());
            // Another node may have run an older version of a projection meanwhile.
            self.has_caught_up &= pin.is_none() && !self.consumer.is_split();
        }
    }

    fn has_upkeep(&self) -> bool {
        self.handles != Partitions::NONE && self.hold.is_none() && self.consumer.has_upkeep()
    }

    /// When there is next something to do that no new record asks for.
    fn next_retry(&self) -> Timestamp {
        match self.hold {
            _ if self.has_work_for_tenants() => Timestamp::MIN,
            Some(_) => Timestamp::MAX,
            None if self.untried_from.is_some() || self.has_upkeep() => Timestamp::MIN,
            None => self.parking.next_retry().0,
        }
    }

    fn has_work_for_tenants(&self) -> bool {
        self.has_catching_up()
            || self.tenants.lacks_overtaken
            || self.context.tenant_news.latest() > self.tenants.loaded_at
    }

    fn is_reading(&self) -> bool {
        self.stopped.is_none() && self.hold.is_none() && self.handles != Partitions::NONE
    }

    fn wants_records(&self) -> bool {
        self.is_reading() && self.window.has_room(self.tenants.is_aside())
    }

    async fn wait_for_work(
        &mut self,
        Inputs { requests, head, assignments, stop }: &mut Inputs,
    ) -> Option<PendingRequest> {
        let (cursor, clock) = (self.cursor.max(self.sliding.read_to), &self.context.clock);
        let wants_records = self.wants_records() || (self.is_reading() && self.may_become_crowded());
        let news = self.context.tenant_news.changed();
        let is_due = self.window.has_room_for_retry() || self.has_work_for_tenants();
        let retry_at = if is_due { self.next_retry() } else { Timestamp::MAX };
        let slide_in = self.slide_in().or((self.hold == Some(Hold::BeforeRebuild)).then_some(HOLD_POLL));
        if clock.has_reached(retry_at) || slide_in == Some(Duration::ZERO) || (wants_records && *head.borrow() > cursor)
        {
            platform::yield_now().await;
        }
        let records = async {
            if !wants_records || head.wait_for(|head| *head > cursor).await.is_err() {
                pending::<()>().await;
            }
        };
        let slide = async {
            match slide_in {
                Some(Duration::ZERO) => {}
                Some(wait) => platform::sleep(wait).await,
                None => pending().await,
            }
        };
        let upkeep = async {
            if self.handles == Partitions::NONE { pending().await } else { self.consumer.until_upkeep().await }
        };
        let mut ended = None;
        let woken = {
            let call = async { ended = self.calls.ended.recv().await };
            let (call, records, slide, retry) = (pin!(call), pin!(records), pin!(slide), pin!(clock.reached(retry_at)));
            let (moved, request) = (pin!(assignments.changed()), pin!(requests.recv()));
            let (news, upkeep) = (pin!(news), pin!(upkeep));
            let work = select(select(select(call, records), upkeep), select(select(slide, news), select(retry, moved)));
            match until_stopped(stop, select(request, work)).await? {
                Either::Left((request, _)) => Some(request),
                Either::Right(_) => None,
            }
        };
        ended.into_iter().for_each(|(call, outcome)| self.call_ended(call, outcome));
        match woken {
            Some(Some(request)) => Some(request),
            // The consumer's handle has been dropped, so the bus is about to stop this task.
            Some(None) => until_stopped(stop, pending()).await,
            None => None,
        }
    }

    /// Serves a request if there is one, retries a dead letter if one is due, and goes on with the records of the log.
    async fn step(&mut self, end: Position, request: Option<PendingRequest>) -> Result<(), Error> {
        if let Some((request, answer)) = request {
            self.serve(request, answer).await?;
        }
        if self.hold == Some(Hold::BeforeRebuild) {
            self.is_loaded &= hold::read(&*self.context.store, &self.name).await? == self.hold;
        }
        self.load().await?;
        self.follow_tenants().await?;
        self.set_aside().await?;
        // A status request waits until the progress names the partitions that this node has gained. So they are
        // published now, and not after a first batch that may be slow.
        if self.progress.borrow().owned != self.owned {
            self.publish();
        }
        if self.hold.is_some() {
            return Ok(());
        }
        if let Some(from) = self.untried_from {
            self.try_unreadable(from).await?;
            if self.untried_from.is_some() {
                return Ok(());
            }
        }
        let (retry_at, position) = self.parking.next_retry();
        if self.context.clock.has_reached(retry_at) && self.window.has_room_for_retry() {
            // A failed retry is recorded in its dead letter. But if the dead letter is gone, `parking` is out of date.
            if self.concurrency.is_some() {
                self.start_retry(position, None).await?;
            } else if self.retry(position, Attempt::Retry).await? == Err(Error::NotFound) {
                return Err(Error::Conflict);
            }
            self.load().await?;
        }
        if self.has_upkeep() {
            self.consumer.upkeep(self.fenced()).await?;
        }
        match self.concurrency {
            Some(concurrency) => self.slide(end, concurrency).await?,
            None if self.is_reading() && self.cursor < end => self.advance(end).await?,
            None => {}
        }
        // A tenant that has just been resumed first gets its overtaken records back, since those come before the others.
        if self.is_loaded && !self.tenants.lacks_overtaken && self.has_catching_up() {
            self.catch_up().await?;
            self.concurrency.into_iter().for_each(|concurrency| self.start_calls(concurrency));
        }
        if self.is_reading() && self.cursor >= end && !self.has_caught_up {
            // A projection is about to delete its older versions, after which only its checkpoint tells it from a new one.
            if self.saved.is_new() && self.options.history == History::SkipUnlessRebuilding {
                self.commit(Commit::default(), self.cursor, self.handles).await?;
            }
            self.consumer.caught_up(self.owned, &self.fences).await?;
            self.has_caught_up = true;
        }
        Ok(())
    }

    /// Handles the record now, unless the window has done so. Either way, `commit` or `batch` gets what it has written.
    async fn handle(
        &mut self,
        batch: &mut C::Batch,
        commit: &mut Commit,
        delivery: &Delivery,
    ) -> Result<(), HandleError> {
        if let Some(outcome) = self.window.take_outcome(delivery.record.position) {
            commit.merge(outcome.writes);
            return outcome.result;
        }
        if let Some(error) = self.failed_sql.get(&delivery.record.position) {
            return Err(HandleError::Failed(error.clone()));
        }
        if let Some(error) = &delivery.routing_error {
            return Err(HandleError::Unhandled(error.to_string()));
        }
        let handled = catch_panic_async(self.consumer.handle(batch, delivery)).await;
        handled.unwrap_or_else(|panic| Err(Error::Panicked(panic.to_string()).into()))
    }
}
