//! Drives one consumer until the bus stops.
//!
//! After any failure but a record's own, it forgets what it holds in memory and starts again from
//! the stored checkpoint, which also settles a commit whose outcome was unknown.

mod batch;
mod retry;

use std::pin::pin;

use bombay_runtime::platform::{self, Shared, catch_panic_async};
use futures_util::future::{Either, select};
use tokio::sync::{mpsc, watch};

use super::letter::{self, Letter};
use super::options::ConsumerOptions;
use super::parking::Parking;
use super::status::{Asked, Handle, Progress, Request};
use super::{Consumer, Delivery, Setback};
use crate::domain::codec;
use crate::engine::context::{Core, Setbacks, until_stopped};
use crate::store::Access;
use crate::store::port::{Commit, Span, Table};
use crate::{Error, Position};

/// Operators' requests that may wait. Past it they wait to be queued.
const REQUESTS: usize = 16;

struct Runner<C> {
    consumer: C,
    core: Shared<Core>,
    name: String,
    options: ConsumerOptions,
    cursor: Position,
    /// The stored checkpoint. The cursor runs ahead of it over records that change nothing.
    saved: Option<Position>,
    parking: Parking,
    stopped: Option<String>,
    loaded: bool,
    has_caught_up: bool,
    progress: watch::Sender<Progress>,
}

/// Reads where a consumer stands, and fixes where a new one begins.
pub(in crate::engine) async fn checkpoint(
    core: &Core,
    name: &str,
    options: &ConsumerOptions,
) -> Result<Position, Error> {
    if let Some(saved) = saved_checkpoint(core, name).await? {
        return Ok(saved);
    }
    if !options.skips_history || core.access == Access::ReadOnly {
        return Ok(Position::ZERO);
    }
    let head = *core.store.head().borrow();
    let mut commit = Commit::default();
    commit.put(Table::Checkpoints, name.into(), codec::encode(&head)?);
    core.commit(commit).await?;
    Ok(head)
}

async fn saved_checkpoint(core: &Core, name: &str) -> Result<Option<Position>, Error> {
    core.store.get(Table::Checkpoints, name.as_bytes()).await?.map(|bytes| codec::decode(&bytes)).transpose()
}

pub(in crate::engine) fn start<C: Consumer>(
    consumer: C,
    core: Shared<Core>,
    name: String,
    options: ConsumerOptions,
    cursor: Position,
) -> Handle {
    let (requests, asked) = mpsc::channel(REQUESTS);
    let read_only = core.access == Access::ReadOnly;
    // Until it has read its dead letters, a retry may be due.
    let unknown = Progress { next_retry: crate::Timestamp::MIN, ..Progress::at(cursor) };
    let (progress, watched) = watch::channel(if read_only { Progress::at(cursor) } else { unknown });
    let gone = if read_only { Error::ReadOnly } else { Error::ShutDown };
    let handle = Handle { name: name.clone(), progress: watched, requests, gone };
    if !read_only {
        let stop = core.stop.subscribe();
        let parking = Parking::default();
        let runner = Runner {
            consumer,
            core,
            name,
            options,
            cursor,
            saved: None,
            parking,
            stopped: None,
            loaded: false,
            has_caught_up: false,
            progress,
        };
        platform::spawn(runner.run(stop, asked));
    }
    handle
}

impl<C: Consumer> Runner<C> {
    async fn run(mut self, mut stop: watch::Receiver<bool>, mut asked: mpsc::Receiver<Asked>) {
        until_stopped(&mut stop, self.supervise(&mut asked)).await;
        if self.loaded && self.saved.unwrap_or_default() < self.cursor {
            // Only spares the next start some reading, so it may fail.
            let _ = self.commit(Commit::default(), self.cursor).await;
        }
    }

    async fn supervise(&mut self, asked: &mut mpsc::Receiver<Asked>) {
        let mut head = self.core.store.head();
        let mut setbacks = Setbacks::default();
        let mut request = None;
        loop {
            let end = *head.borrow_and_update();
            let stepped = catch_panic_async(self.step(end, request.take())).await;
            match stepped.unwrap_or_else(|panic| Err(Error::Panicked(panic.to_string()))) {
                Ok(()) => {
                    setbacks = Setbacks::default();
                    self.publish();
                    request = self.wait_for_work(&mut head, asked).await;
                }
                Err(error) => {
                    self.loaded = false;
                    let stalled = setbacks.record(&self.name, error);
                    self.progress.send_modify(|progress| progress.trouble.clone_from(&stalled));
                    if let Some(stalled) = stalled {
                        std::iter::from_fn(|| asked.try_recv().ok())
                            .for_each(|(_, reply)| reply.send(Err(stalled.clone())));
                    }
                    setbacks.pause().await;
                }
            }
        }
    }

    async fn wait_for_work(
        &mut self,
        head: &mut watch::Receiver<Position>,
        asked: &mut mpsc::Receiver<Asked>,
    ) -> Option<Asked> {
        let (cursor, stopped, clock) = (self.cursor, self.stopped.is_some(), &self.core.clock);
        let (retry_at, _) = self.parking.next_retry();
        if clock.has_reached(retry_at) || (!stopped && *head.borrow() > cursor) {
            platform::yield_now().await;
        }
        let records = async {
            if stopped || head.wait_for(|head| *head > cursor).await.is_err() {
                std::future::pending::<()>().await;
            }
        };
        match select(pin!(asked.recv()), select(pin!(records), pin!(clock.reached(retry_at)))).await {
            Either::Left((Some(request), _)) => Some(request),
            // The bus has gone, and is about to stop this task.
            Either::Left((None, _)) => std::future::pending().await,
            Either::Right(_) => None,
        }
    }

    async fn step(&mut self, end: Position, asked: Option<Asked>) -> Result<(), Error> {
        if !self.loaded {
            self.load().await?;
        }
        if let Some((request, reply)) = asked {
            let served = self.serve(request).await;
            // Published first, so that a wait which follows the answer sees its effect.
            self.publish();
            reply.send(served.clone().flatten());
            served.map(drop)?;
        }
        let (retry_at, position) = self.parking.next_retry();
        if self.core.clock.has_reached(retry_at) {
            // Any other failure is recorded in the letter. This one means that memory is out of date.
            if self.retry(position).await? == Err(Error::NotFound) {
                return Err(Error::Conflict);
            }
        }
        if self.stopped.is_none() && self.cursor < end {
            self.advance(end).await?;
        }
        if self.cursor >= end && !self.has_caught_up {
            self.consumer.caught_up().await?;
            self.has_caught_up = true;
        }
        Ok(())
    }

    /// The inner result is for the operator; the outer one is the runner's own failure.
    async fn serve(&mut self, request: Request) -> Result<Result<(), Error>, Error> {
        match request {
            Request::Retry(position) => self.retry(position).await,
            Request::Discard(position) => self.discard(position).await,
            Request::Resume => {
                self.stopped = None;
                Ok(Ok(()))
            }
        }
    }

    async fn load(&mut self) -> Result<(), Error> {
        self.saved = saved_checkpoint(&self.core, &self.name).await?;
        if self.saved.is_none() {
            self.consumer.reset().await?;
        }
        self.cursor = self.saved.unwrap_or_default();
        self.parking = Parking::default();
        let (mut span, mut more) = (Span::prefix(&letter::prefix(&self.name)), true);
        while more {
            let page = self.core.store.scan(Table::DeadLetters, &span, 1_024).await?;
            more = page.more;
            for (key, value) in page.items {
                if let Letter { parks: Some(lane), retry_at, .. } = codec::decode(&value)? {
                    self.parking.park(lane, letter::parse_key(&key)?.1, retry_at);
                }
                span.from = Span::after(&key);
            }
        }
        self.loaded = true;
        Ok(())
    }

    /// Stores `commit` with the checkpoint, unless someone else has moved the checkpoint.
    async fn commit(&mut self, mut commit: Commit, cursor: Position) -> Result<(), Error> {
        let name = self.name.as_bytes();
        commit.expect(Table::Checkpoints, name.to_vec(), self.saved.as_ref().map(codec::encode).transpose()?);
        commit.put(Table::Checkpoints, name.to_vec(), codec::encode(&cursor)?);
        self.core.commit(commit).await?;
        (self.cursor, self.saved) = (cursor, Some(cursor));
        Ok(())
    }

    async fn handle(consumer: &C, work: &mut C::Work, delivery: &Delivery) -> Result<(), Setback> {
        let handled = catch_panic_async(consumer.handle(work, delivery)).await;
        handled.unwrap_or_else(|panic| Err(Error::Panicked(panic.to_string()).into()))
    }

    fn publish(&self) {
        let trouble = self.stopped.clone().map(|reason| Error::Stopped { consumer: self.name.clone(), reason });
        let now = Progress {
            cursor: self.cursor,
            next_retry: self.parking.next_retry().0,
            parked: self.parking.parked(),
            trouble,
        };
        self.progress.send_if_modified(|known| std::mem::replace(known, now.clone()) != now);
    }
}
