//! An open bus, whatever its type: starting it, waiting for it to settle, and stopping it.

use std::any::TypeId;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bombay_runtime::platform::Shared;
use tokio::sync::{Semaphore, watch};

use super::causes::Owners;
use super::clock::Logical;
use super::consumer::dispatch::Dispatcher;
use super::context::Core;
use super::host::Hosting;
use super::options::Options;
use super::peers::{Join, Peers};
use super::placement::Placement;
use super::placement::keeper::{self, Keeper};
use super::snapshot::Snapshotter;
use super::station::{Errand, Findings, Station};
use super::timer::{self, Timers};
use super::wiring::plan::{ConsumerSite, Owner, Starting, TargetSite};
use super::wiring::{CommandBus, Wiring};
use crate::bus::router::Router;
use crate::bus::stream::Kind;
use crate::bus::supplied::RetryOnConflict;
use crate::store::partition::Partitions;
use crate::store::port::Port;
use crate::store::{Access, export};
use crate::{ConsumerOptions, Error, Timestamp};

/// Told commands that may be unanswered at once. Past it, `tell` waits.
const TOLD: usize = 10_000;
/// The owner of the notes, and the name of the consumer, of scheduled and told commands.
pub(super) const BUS: &str = "bus";

pub(super) struct Engine {
    pub(super) core: Shared<Core>,
    pub(super) station: Shared<Station>,
    pub(super) peers: Option<Shared<dyn Peers>>,
    pub(super) owners: Owners,
    pub(super) told: std::sync::Arc<Semaphore>,
    hosts: Vec<Box<dyn Hosting>>,
    keeper: Option<Keeper>,
    closed: AtomicBool,
}

struct Assembled {
    router: Shared<Router>,
    hosts: Vec<Box<dyn Hosting>>,
    consumers: Vec<Starting>,
    owners: Vec<Owner>,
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
        mut options: Options,
        parts: &Shared<B::Parts>,
    ) -> Result<Self, Error> {
        export::refuse_unfinished_import(&*store).await?;
        let (is_shared, cluster) = (store.leases().is_some(), options.cluster.take());
        if cluster.is_some() && !is_shared {
            return Err(Error::Wiring("a cluster needs the PostgreSQL store".into()));
        }
        let mark = store.clock_mark().await?;
        let core = Shared::new(Core {
            store,
            access: options.access,
            placement: Placement::new(is_shared),
            #[cfg(feature = "zenoh")]
            link: super::integration::link::Link::open(&mut options).await?,
            clock: options.clock.clone(),
            logical: Logical::above(mark),
            timers: Timers::new(),
            snapshotter: Snapshotter::every(options.snapshot_every),
            remember_for: options.remember_for,
            written: watch::Sender::new(()),
            stop: watch::Sender::new(false),
        });
        let Assembled { router, hosts, consumers: starting, owners } = assemble::<B>(&core, options, parts)?;
        let consumers = futures_util::future::try_join_all(starting)
            .await
            .inspect_err(|_| core.stop.send_modify(|stop| *stop = true))?;
        let station = Shared::new(Station { core: core.clone(), router, consumers, telling: watch::Sender::new(()) });
        let mut engine = Self {
            core,
            station,
            peers: None,
            owners: Owners(owners),
            told: Semaphore::new(TOLD).into(),
            hosts,
            keeper: None,
            closed: false.into(),
        };
        if engine.core.access == Access::ReadWrite {
            if is_shared && let Err(error) = engine.join(cluster).await {
                engine.shut_down().await;
                return Err(error);
            }
            #[cfg(feature = "zenoh")]
            if let Err(error) = super::integration::serve::start(&engine.station, &engine.peers) {
                engine.shut_down().await;
                return Err(error);
            }
            timer::start(engine.core.clone());
        }
        Ok(engine)
    }

    async fn join(&mut self, cluster: Option<Box<dyn Join>>) -> Result<(), Error> {
        if let Some(cluster) = &cluster {
            let peers = self.peers.insert(cluster.join(self.station.clone()).await?);
            self.station.router.forward_through(Shared::downgrade(peers) as _);
        }
        let lease = cluster.map_or(keeper::LEASE, |cluster| cluster.lease());
        self.keeper = Some(Keeper::start(self.core.clone(), self.peers.clone(), lease).await?);
        // Whoever had the store before may have written until a moment ago.
        self.core.store.refresh().await.map(drop)
    }

    pub(super) fn check_writable(&self) -> Result<(), Error> {
        match self.core.access {
            Access::ReadOnly => Err(Error::ReadOnly),
            Access::ReadWrite if self.closed.load(SeqCst) => Err(Error::ShutDown),
            Access::ReadWrite => Ok(()),
        }
    }

    /// Has `errand` run for `partitions`, here or wherever they are.
    pub(super) async fn run(&self, errand: Errand, partitions: Partitions) -> Result<Findings, Error> {
        self.station.run_anywhere(self.peers.as_deref(), &errand, partitions).await
    }

    /// Everything that one part can start for another passes through the log, so a round in
    /// which all were found idle and the log did not grow is the last.
    pub(super) async fn settle(&self) -> Result<(), Error> {
        self.check_writable()?;
        self.station.telling.closed().await;
        let mut head = self.core.store.refresh().await?;
        loop {
            self.check_writable()?;
            self.run(Errand::Settle(head), Partitions::ALL).await?;
            if std::mem::replace(&mut head, self.core.store.refresh().await?) == head {
                return Ok(());
            }
        }
    }

    /// The earliest time at which anything may be due here; `Timestamp::MAX` if there is none.
    pub(super) fn next_due(&self) -> Timestamp {
        self.station.next_retry().min(self.core.timers.0.borrow().floor)
    }

    /// Consumers save their checkpoints while the leases are still here, and commands in flight are
    /// answered after the leases have gone, by whoever has them then.
    pub(super) async fn shut_down(&self) {
        self.closed.store(true, SeqCst);
        self.peers.iter().for_each(|peers| peers.retire());
        self.core.stop.send_replace(true);
        self.core.stop.closed().await;
        if let (Some(keeper), Some(_)) = (&self.keeper, &self.peers) {
            keeper.hand_over().await;
        }
        self.station.telling.closed().await;
        if let Some(peers) = &self.peers {
            peers.close().await;
        }
        for host in &self.hosts {
            host.drain().await;
        }
        if let Some(keeper) = &self.keeper {
            keeper.leave().await;
        }
        self.core.store.close().await;
    }
}

fn assemble<B: CommandBus>(
    core: &Shared<Core>,
    mut options: Options,
    parts: &Shared<B::Parts>,
) -> Result<Assembled, Error> {
    let mut plan = Wiring::<B>::plan();
    plan.check()?;
    if let Some((_, name, _)) =
        options.exceptions.iter().find(|(named, ..)| plan.consumers.iter().all(|consumer| consumer.owner != *named))
    {
        return Err(Error::Wiring(format!("`{name}` has options, but is no saga, projection or sink of this bus")));
    }
    plan.consumer(BUS.into(), TypeId::of::<Engine>(), |site| Dispatcher {
        core: site.core.clone(),
        router: site.router.clone(),
        saga: None,
        prefixes: vec![Kind::Tick.prefix(BUS), Kind::Told.prefix(BUS)],
    });

    let mut site = TargetSite { core, parts, entities: &options.entities, hosts: Vec::new(), routes: Vec::new() };
    plan.targets.into_iter().for_each(|start| start(&mut site));
    let TargetSite { hosts, routes, .. } = site;
    options.layers.push(Box::new(RetryOnConflict(options.conflict_retries)));
    let router = Shared::new(Router::new(routes, options.layers, plan.sagas)?);

    let site = ConsumerSite { core, parts, router: &router, projections: &plan.projections };
    let settings = |owner| -> ConsumerOptions {
        let exception = options.exceptions.iter().rfind(|(named, ..)| *named == owner);
        exception.map_or(&options.consumers, |(.., options)| options).clone()
    };
    let consumers = plan
        .consumers
        .into_iter()
        .map(|consumer| (consumer.start)(&site, consumer.name, settings(consumer.owner)))
        .collect();
    Ok(Assembled { router, hosts, consumers, owners: plan.owners })
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.core.stop.send_replace(true);
    }
}
