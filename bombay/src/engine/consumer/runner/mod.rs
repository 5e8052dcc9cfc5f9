//! Drives one consumer, over this node's partitions, until the bus stops.
//!
//! After any failure but a record's own, it forgets what it holds in memory and starts again from
//! the stored checkpoint, which also settles a commit whose outcome was unknown.

mod batch;
mod retry;
mod stored;

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use bombay_runtime::platform::{self, Shared, catch_panic_async};
use futures_util::future::{Either, select};
use tokio::sync::{mpsc, watch};

use super::checkpoint::Checkpoint;
use super::options::ConsumerOptions;
use super::parking::Parking;
use super::status::{Asked, Handle, Progress, Request};
use super::{Consumer, Delivery, Setback};
use crate::engine::context::{Core, Setbacks, until_stopped};
use crate::engine::placement::Share;
use crate::store::Access;
use crate::store::partition::Partitions;
use crate::store::{leases::Fence, port::Commit};
use crate::{Error, Position};

/// Operators' requests that may wait. Past it they wait to be queued.
const REQUESTS: usize = 16;
/// How long a batch may take to reach its commit once the bus stops.
const GRACE: Duration = Duration::from_secs(1);

struct Runner<C> {
    consumer: C,
    core: Shared<Core>,
    name: String,
    options: ConsumerOptions,
    /// The leases under which memory was loaded.
    share: Partitions,
    fences: Vec<Fence>,
    /// The partitions whose records it handles.
    covers: Partitions,
    cursor: Position,
    /// The cursor runs ahead of it over records that change nothing.
    saved: Checkpoint,
    parking: Parking,
    /// Records whose SQL the store turned down, with why.
    rejected: HashMap<Position, Error>,
    stopped: Option<String>,
    loaded: bool,
    /// Its last commit may yet land.
    is_in_doubt: bool,
    has_caught_up: bool,
    progress: watch::Sender<Progress>,
}

struct Inputs {
    asked: mpsc::Receiver<Asked>,
    head: watch::Receiver<Position>,
    shares: watch::Receiver<Share>,
    stop: watch::Receiver<bool>,
}

pub(in crate::engine) async fn start<C: Consumer>(
    consumer: C,
    core: Shared<Core>,
    name: String,
    options: ConsumerOptions,
) -> Result<Handle, Error> {
    let saved = stored::first_checkpoint(&core, &name, &options).await?;
    let (cursor, (requests, asked)) = (saved.lowest(Partitions::ALL), mpsc::channel(REQUESTS));
    let read_only = core.access == Access::ReadOnly;
    let trouble = consumer.cannot_run().filter(|_| !read_only);
    let is_running = !read_only && trouble.is_none();
    let first = Progress::at(cursor, if is_running { Partitions::NONE } else { Partitions::ALL });
    let (progress, watched) = watch::channel(Progress { trouble: trouble.clone(), ..first });
    let (gone, partitions) = (
        if read_only { Error::ReadOnly } else { trouble.unwrap_or(Error::ShutDown) },
        consumer.pinned().map_or(Partitions::ALL, Into::into),
    );
    let handle = Handle {
        name: name.clone(),
        partitions,
        progress: watched,
        recent: consumer.recent(),
        requests,
        gone,
        is_running,
        waits_for_others: C::WAITS_FOR_OTHERS,
    };
    if is_running {
        let inputs = Inputs {
            asked,
            head: core.store.head(),
            shares: core.placement.share.subscribe(),
            stop: core.stop.subscribe(),
        };
        let (share, covers, fences, parking, rejected) = Default::default();
        let (stopped, loaded, is_in_doubt, has_caught_up) = Default::default();
        let runner = Runner {
            consumer,
            core,
            name,
            options,
            share,
            fences,
            covers,
            cursor,
            saved,
            parking,
            rejected,
            stopped,
            loaded,
            is_in_doubt,
            has_caught_up,
            progress,
        };
        platform::spawn(runner.run(inputs));
    }
    Ok(handle)
}

impl<C: Consumer> Runner<C> {
    async fn run(mut self, mut inputs: Inputs) {
        let mut stop = inputs.stop.clone();
        let mut working = pin!(async {
            self.supervise(&mut inputs).await;
            if self.loaded && self.unsaved(self.cursor) > 0 {
                // Only spares the next start some reading, so it may fail.
                let _ = self.commit(Commit::default(), self.cursor, self.covers).await;
            }
        });
        if until_stopped(&mut stop, &mut working).await.is_none() {
            platform::timeout(GRACE, working).await;
        }
    }

    async fn supervise(&mut self, inputs: &mut Inputs) {
        let (mut setbacks, mut request) = (Setbacks::default(), None);
        while !*inputs.stop.borrow() {
            self.follow(&inputs.shares.borrow_and_update());
            let end = *inputs.head.borrow_and_update();
            let stepped = catch_panic_async(self.step(end, request.take())).await;
            match stepped.unwrap_or_else(|panic| Err(Error::Panicked(panic.to_string()))) {
                Ok(()) => {
                    setbacks = Setbacks::default();
                    self.publish();
                    request = self.wait_for_work(inputs).await;
                }
                Err(Error::Moved) => {
                    self.loaded = false;
                    self.core.placement.doubt.notify_one();
                    until_stopped(&mut inputs.stop, inputs.shares.changed()).await;
                }
                Err(error) => {
                    self.loaded = false;
                    let stalled = setbacks.record(&self.name, error);
                    self.progress.send_modify(|progress| progress.trouble.clone_from(&stalled));
                    if let Some(stalled) = stalled {
                        std::iter::from_fn(|| inputs.asked.try_recv().ok())
                            .for_each(|(_, reply)| reply.send(Err(stalled.clone())));
                    }
                    until_stopped(&mut inputs.stop, setbacks.pause()).await;
                }
            }
        }
    }

    /// Starts afresh when a lease that it runs under has come, gone, or been away.
    fn follow(&mut self, leases: &Share) {
        let pin = self.consumer.pinned();
        let share = pin.map_or(leases.mine, |pin| leases.mine.shared_with(pin.into()));
        let fences = leases.fences(share);
        if (share, &fences) != (self.share, &self.fences) {
            self.covers = if pin.is_some() && share != Partitions::NONE { Partitions::ALL } else { share };
            (self.share, self.fences, self.loaded, self.stopped) = (share, fences, false, None);
        }
    }

    fn is_reading(&self) -> bool {
        self.stopped.is_none() && self.covers != Partitions::NONE
    }

    async fn wait_for_work(&mut self, Inputs { asked, head, shares, stop }: &mut Inputs) -> Option<Asked> {
        let (cursor, is_reading, clock) = (self.cursor, self.is_reading(), &self.core.clock);
        let (retry_at, _) = self.parking.next_retry();
        if clock.has_reached(retry_at) || (is_reading && *head.borrow() > cursor) {
            platform::yield_now().await;
        }
        let records = async {
            if !is_reading || head.wait_for(|head| *head > cursor).await.is_err() {
                std::future::pending::<()>().await;
            }
        };
        let (records, retry, moved, request) =
            (pin!(records), pin!(clock.reached(retry_at)), pin!(shares.changed()), pin!(asked.recv()));
        match until_stopped(stop, select(request, select(records, select(retry, moved)))).await? {
            Either::Left((Some(request), _)) => Some(request),
            // The bus has gone, and is about to stop this task.
            Either::Left((None, _)) => until_stopped(stop, std::future::pending()).await,
            Either::Right(_) => None,
        }
    }

    async fn step(&mut self, end: Position, asked: Option<Asked>) -> Result<(), Error> {
        if let Some((request, reply)) = asked {
            let served = self.serve(request).await;
            // Published first, so that a wait which follows the answer sees its effect.
            if served.is_ok() {
                self.publish();
            }
            reply.send(served.clone().flatten());
            served.map(drop)?;
        }
        self.load().await?;
        // Its first batch may wait long, and its status is wanted most then.
        if self.progress.borrow().share != self.share {
            self.publish();
        }
        let (retry_at, position) = self.parking.next_retry();
        if self.core.clock.has_reached(retry_at) {
            // Any other failure is recorded in the letter. This one means that memory is out of date.
            if self.retry(position).await? == Err(Error::NotFound) {
                return Err(Error::Conflict);
            }
        }
        if self.is_reading() && self.cursor < end {
            self.advance(end).await?;
        }
        if self.is_reading() && self.cursor >= end && !self.has_caught_up {
            self.consumer.caught_up(&self.fences).await?;
            self.has_caught_up = true;
        }
        Ok(())
    }

    /// The inner result is for the operator; the outer one is the runner's own failure.
    async fn serve(&mut self, request: Request) -> Result<Result<(), Error>, Error> {
        self.load().await?;
        match request {
            Request::Retry(position) => self.retry(position).await,
            Request::Discard(position) => self.discard(position).await,
            Request::Resume => {
                self.stopped = None;
                Ok(Ok(()))
            }
            Request::Reread => {
                self.consumer.reloaded();
                Ok(Ok(()))
            }
        }
    }

    async fn handle(&mut self, work: &mut C::Work, delivery: &Delivery) -> Result<(), Setback> {
        if let Some(error) = self.rejected.get(&delivery.record.position) {
            return Err(Setback::Failed(error.clone()));
        }
        if let Some(error) = &delivery.unplaced {
            return Err(Setback::Unwanted(error.to_string()));
        }
        let handled = catch_panic_async(self.consumer.handle(work, delivery)).await;
        handled.unwrap_or_else(|panic| Err(Error::Panicked(panic.to_string()).into()))
    }

    fn publish(&self) {
        let trouble = self.stopped.clone().map(|reason| Error::Stopped { consumer: self.name.clone(), reason });
        let now = Progress {
            share: self.share,
            cursor: self.cursor,
            next_retry: self.parking.next_retry().0,
            parked: self.parking.parked(),
            trouble,
        };
        self.progress.send_if_modified(|known| std::mem::replace(known, now.clone()) != now);
    }
}
