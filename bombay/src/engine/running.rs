//! An open bus, whatever its type: starting it, waiting for it to settle, and stopping it.

use std::any::TypeId;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bombay_runtime::platform::Shared;
use tokio::sync::{Semaphore, watch};

use super::clock::Logical;
use super::consumer::dispatch::Dispatcher;
use super::consumer::status::Handle;
use super::context::Core;
use super::host::Hosting;
use super::options::Options;
use super::snapshot::Snapshotter;
use super::timer::{self, Timers};
use super::wiring::plan::{ConsumerSite, Owner, Starting, TargetSite};
use super::wiring::{CommandBus, Wiring};
use crate::bus::router::Router;
use crate::bus::stream::Kind;
use crate::bus::supplied::RetryOnConflict;
use crate::domain::codec;
use crate::store::port::{CLOCK, Port, Table};
use crate::store::{Access, export};
use crate::{ConsumerOptions, Error, Position, Timestamp};

/// Told commands that may be unanswered at once. Past it, `tell` waits.
const TOLD: u32 = 10_000;
/// The owner of the notes, and the name of the consumer, of scheduled and told commands.
pub(super) const BUS: &str = "bus";

pub(super) struct Engine {
    pub(super) core: Shared<Core>,
    pub(super) router: Shared<Router>,
    pub(super) consumers: Vec<Handle>,
    pub(super) owners: Vec<Owner>,
    pub(super) told: std::sync::Arc<Semaphore>,
    hosts: Vec<Box<dyn Hosting>>,
    closed: AtomicBool,
}

impl Engine {
    pub(super) async fn open<B: CommandBus>(options: Options, parts: &Shared<B::Parts>) -> Result<Self, Error> {
        let store = options.store.open(options.access).await?;
        let started = Self::start::<B>(store.clone(), options, parts).await;
        if started.is_err() {
            store.close().await;
        }
        started
    }

    async fn start<B: CommandBus>(
        store: Shared<dyn Port>,
        options: Options,
        parts: &Shared<B::Parts>,
    ) -> Result<Self, Error> {
        export::refuse_unfinished_import(&*store).await?;
        let mark = store.get(Table::Marks, CLOCK).await?.map_or(Ok(0), |bytes| codec::decode(&bytes))?;
        let core = Shared::new(Core {
            store,
            access: options.access,
            clock: options.clock.clone(),
            logical: Logical::above(mark),
            timers: Timers::new(),
            snapshotter: Snapshotter::every(options.snapshot_every),
            remember_for: options.remember_for,
            stop: watch::Sender::new(false),
        });
        let (mut engine, consumers) = Self::assemble::<B>(core, options, parts)?;
        for consumer in consumers {
            engine.consumers.push(consumer.await?);
        }
        if engine.core.access == Access::ReadWrite {
            timer::start(engine.core.clone());
        }
        Ok(engine)
    }

    fn assemble<B: CommandBus>(
        core: Shared<Core>,
        mut options: Options,
        parts: &Shared<B::Parts>,
    ) -> Result<(Self, Vec<Starting>), Error> {
        let mut plan = Wiring::<B>::plan();
        plan.check()?;
        if let Some((_, name, _)) =
            options.exceptions.iter().find(|(named, ..)| plan.consumers.iter().all(|consumer| consumer.owner != *named))
        {
            return Err(Error::Wiring(format!("`{name}` has options, but is no saga, projection or sink of this bus")));
        }
        plan.consumer(BUS.into(), TypeId::of::<Self>(), |site| Dispatcher {
            core: site.core.clone(),
            router: site.router.clone(),
            saga: None,
            prefixes: vec![Kind::Tick.prefix(BUS), Kind::Told.prefix(BUS)],
        });

        let mut site =
            TargetSite { core: &core, parts, entities: &options.entities, hosts: Vec::new(), routes: Vec::new() };
        plan.targets.into_iter().for_each(|start| start(&mut site));
        let TargetSite { hosts, routes, .. } = site;
        options.layers.push(Box::new(RetryOnConflict(options.conflict_retries)));
        let router = Shared::new(Router::new(routes, options.layers)?);

        let site = ConsumerSite { core: &core, parts, router: &router, projections: &plan.projections };
        let settings = |owner| -> ConsumerOptions {
            let exception = options.exceptions.iter().rfind(|(named, ..)| *named == owner);
            exception.map_or(&options.consumers, |(.., options)| options).clone()
        };
        let consumers = plan
            .consumers
            .into_iter()
            .map(|consumer| (consumer.start)(&site, consumer.name, settings(consumer.owner)))
            .collect();
        let told = Semaphore::new(TOLD as usize).into();
        Ok((
            Self {
                core,
                router,
                consumers: Vec::new(),
                owners: plan.owners,
                told,
                hosts,
                closed: AtomicBool::new(false),
            },
            consumers,
        ))
    }

    pub(super) fn head(&self) -> Position {
        *self.core.store.head().borrow()
    }

    pub(super) fn consumer(&self, name: &str) -> Option<&Handle> {
        self.consumers.iter().find(|consumer| consumer.name == name)
    }

    pub(super) fn check_writable(&self) -> Result<(), Error> {
        match self.core.access {
            Access::ReadOnly => Err(Error::ReadOnly),
            Access::ReadWrite if self.closed.load(SeqCst) => Err(Error::ShutDown),
            Access::ReadWrite => Ok(()),
        }
    }

    /// Everything that one part can start for another passes through the log, so a round in
    /// which all were found idle and the log did not grow is the last.
    pub(super) async fn settle(&self) -> Result<(), Error> {
        let clock = &self.core.clock;
        loop {
            self.check_writable()?;
            drop(self.told.acquire_many(TOLD).await);
            let head = self.head();
            for consumer in &self.consumers {
                consumer
                    .wait_until(|progress| progress.cursor >= head && !clock.has_reached(progress.next_retry))
                    .await?;
            }
            let idle = async {
                let mut timers = self.core.timers.0.subscribe();
                let state = timers
                    .wait_for(|timer| timer.stalled.is_some() || !(timer.firing || clock.has_reached(timer.floor)))
                    .await;
                state.ok().and_then(|timer| timer.stalled.clone()).map_or(Ok(()), Err)
            };
            super::context::until_stopped(&mut self.core.stop.subscribe(), idle).await.ok_or(Error::ShutDown)??;
            let _ = self.core.snapshotter.taking.closed().await;
            if self.head() == head {
                return Ok(());
            }
        }
    }

    /// The earliest time at which anything may be due; `Timestamp::MAX` if there is none.
    pub(super) fn next_due(&self) -> Timestamp {
        let retries = self.consumers.iter().map(|consumer| consumer.progress.borrow().next_retry);
        retries.fold(self.core.timers.0.borrow().floor, Timestamp::min)
    }

    pub(super) async fn shut_down(&self) {
        self.closed.store(true, SeqCst);
        self.core.stop.send_replace(true);
        self.core.stop.closed().await;
        drop(self.told.acquire_many(TOLD).await);
        for host in &self.hosts {
            host.drain().await;
        }
        self.core.store.close().await;
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.core.stop.send_replace(true);
    }
}
