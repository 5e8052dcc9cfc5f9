//! Opens one database, and starts on it what the bus's plan lists: hosts, consumers, leases and the timer.

use std::any::TypeId;

use bombay_runtime::platform;
use bombay_runtime::platform::Shared;
use futures_util::future::try_join_all;
use tokio::sync::watch;

use super::cluster::ClusterConfig;
use super::options::Options;
use super::shutdown::Engine;
use crate::bus::stream::StreamKind;
use crate::domain::metadata::ImportKind;
use crate::engine::command::accumulators::AccumulatorKeeper;
use crate::engine::command::aggregate::AnyHost;
use crate::engine::command::blobs::{BlobKeeper, Checks};
use crate::engine::command::conflicts::{EXTRA_RETRIES, RetryOnConflict};
use crate::engine::command::effect::turns::Throttles;
use crate::engine::command::expires::Expires;
use crate::engine::command::router::Router;
use crate::engine::command::swap::SwapSender;
use crate::engine::command::transaction::Coordinator;
use crate::engine::command::unique::UniqueRules;
use crate::engine::consumer::dispatch::Dispatcher;
use crate::engine::consumer::expiry::Expiry;
use crate::engine::consumer::sending::Sending;
use crate::engine::consumer::tail::Tail;
use crate::engine::context::EngineContext;
use crate::engine::context::chunk_news::ChunkNews;
use crate::engine::context::keyring::Keyring;
use crate::engine::context::placement::Placement;
use crate::engine::context::residence::TenantNews;
use crate::engine::context::running_effects::RunningEffects;
use crate::engine::context::snapshot_tasks::SnapshotTasks;
use crate::engine::context::unseen_writes::UnseenWrites;
#[cfg(feature = "multi-thread")]
use crate::engine::integration::network::ServiceNetwork;
use crate::engine::journal::blob;
use crate::engine::journal::owners::Owners;
use crate::engine::journal::record::Body;
use crate::engine::journal::{BUS, firing};
use crate::engine::node::Keepers;
use crate::engine::node::LocalNode;
use crate::engine::node::leases::{DEFAULT_LEASE, LeaseManager};
use crate::engine::purge::{self, sweep};
use crate::engine::tenant::databases::Databases;
use crate::engine::tenant::has_data_without_tenant;
use crate::engine::tenant::{identity, refuse_unfinished_adoption};
use crate::engine::until_stopped;
use crate::engine::wiring::plan::Plan;

use crate::engine::time::hlc::HybridClock;
use crate::engine::time::timer::Timer;
use crate::engine::wiring::plan::{ConsumerSetup, Starting, TargetSetup};
use crate::engine::wiring::{CommandBus, Wiring};
use crate::store::format::Format;
use crate::store::port::{Migration, Port};
use crate::store::{Access, export};
use crate::{ConsumerOptions, Error};

/// What the engines of a bus's databases have in common.
pub(super) struct Common<B: CommandBus> {
    pub(super) databases: Shared<Databases>,
    pub(super) parts: Shared<B::Parts>,
    pub(super) throttles: Throttles,
    pub(super) keyring: Keyring,
    #[cfg(feature = "multi-thread")]
    pub(super) network: Option<Shared<ServiceNetwork>>,
}

/// Starts the engine of one database on its open `store`. If that fails, the store is closed.
pub(super) async fn start<B: CommandBus>(
    database: usize,
    store: Shared<dyn Port>,
    options: Options,
    common: &Common<B>,
) -> Result<Engine, Error> {
    let started = try_start(database, store.clone(), options, common).await;
    match &started {
        Ok(engine) => common.databases.set_open(&engine.node),
        Err(_) => store.close().await,
    }
    started
}

async fn try_start<B: CommandBus>(
    database: usize,
    store: Shared<dyn Port>,
    mut options: Options,
    common: &Common<B>,
) -> Result<Engine, Error> {
    check_store(&*store, database, options.access, &common.databases).await?;
    let cluster = options.cluster.take();
    if cluster.is_some() && store.leases().is_none() {
        return Err(Error::Wiring("a cluster needs the PostgreSQL store".into()));
    }
    if cluster.is_some() && options.is_replay {
        return Err(Error::Wiring("a replay must have the store to itself, so it cannot be in a cluster".into()));
    }
    let (purges, mut outliving) = {
        let plan = Wiring::<B>::plan();
        (plan.owners.can_be_purged(), plan.outliving)
    };
    let context = Shared::new(new_context(database, store, common, purges, &mut options).await?);
    if context.access == Access::ReadWrite {
        outliving.retain(|(name, ..)| !options.rebuilt_without_purged.iter().any(|allowed| allowed == name));
        purge::check_rebuilds(&*context.store, outliving).await?;
    }
    let sweeps = options.sweeps && context.purges && !context.is_replay;
    let has_been_live = context.is_replay && ends_in_live_record(&context).await?;
    let Assembled { router, hosts, keepers, consumers, tail, owners, migrations } =
        assemble(&context, has_been_live, options, common)?;
    if context.access == Access::ReadWrite {
        if !migrations.is_empty() {
            context.store.migrate(&migrations).await?;
        }
        keepers.unique.build_all().await?;
        if let Some(store) = context.blobs.as_ref().filter(|_| database == 0 && !keepers.blobs.kinds.is_empty()) {
            store.objects.check(store.public_url.as_deref(), blob::any_is_uploaded(&*context.store).await?).await?;
        }
    }
    let consumers = try_join_all(consumers).await.inspect_err(|_| context.stop.send_modify(|stop| *stop = true))?;
    let node = Shared::new(LocalNode::new(context.clone(), router, keepers, consumers, tail, owners));
    let mut engine = Engine { node, hosts, peers: None, leases: None };
    if context.unseen_writes.are_possible() && !engine.node.accumulators.is_empty() {
        let (context, mut stop) = (context.clone(), context.stop.subscribe());
        platform::spawn(async move { _ = until_stopped(&mut stop, context.chunk_news.follow(&*context.store)).await });
    }
    if context.access == Access::ReadOnly {
        return Ok(engine);
    }
    let joined = async {
        join(&mut engine, cluster, &common.databases).await?;
        engine.node.unique.start_upkeep().await
    }
    .await;
    if let Err(error) = joined {
        engine.shut_down().await;
        return Err(error);
    }
    if sweeps {
        sweep::start(engine.node.clone());
    }
    firing::start(context);
    Ok(engine)
}

/// Fails if the store is not fit to be this one of the bus's databases.
async fn check_store(store: &dyn Port, database: usize, access: Access, databases: &Databases) -> Result<(), Error> {
    export::refuse_unfinished_import(store).await?;
    refuse_unfinished_adoption(store).await?;
    let (name, claims) = (databases.name(database), databases.count() > 1 && access == Access::ReadWrite);
    match (database, claims) {
        (0, true) => identity::claim(store, name).await?,
        (0, false) => drop(identity::check(store, name).await?),
        (_, true) => identity::claim_other(&*databases.node(0)?.context.store, store, name).await?,
        (_, false) => drop(identity::check_other(&*databases.node(0)?.context.store, store, name).await?),
    }
    if database == 0 && store.format() >= Format::Two {
        let is_missing = |name: &String| (0..databases.count()).all(|given| databases.name(given) != name);
        for database in identity::listed(store).await?.into_iter().filter(is_missing) {
            tracing::warn!(database, "a database is not among those given, so any tenants in it are not served");
        }
    }
    if databases.requires_tenant && has_data_without_tenant(store).await? {
        let cure = "give it one with `tenant adopt NAME`";
        return Err(Error::Wiring(format!("the store has data without a tenant, which nobody could reach; {cure}")));
    }
    Ok(())
}

// `options` is `&mut` because `Options` is not `Sync`, so a shared reference would keep this future from being `Send`.
async fn new_context<B: CommandBus>(
    database: usize,
    store: Shared<dyn Port>,
    Common { databases, keyring, .. }: &Common<B>,
    purges: bool,
    options: &mut Options,
) -> Result<EngineContext, Error> {
    let stored_hlc = store.highest_hlc().await?;
    Ok(EngineContext {
        database,
        access: options.access,
        placement: Placement::new(&*store),
        unseen_writes: UnseenWrites::of(&*store, databases.count() > 1),
        clock: options.clock.clone(),
        hlc: HybridClock::above(stored_hlc),
        timer: Timer::new(),
        snapshots: SnapshotTasks::new(options.snapshot_every),
        effects: RunningEffects::new(options.drain),
        tenant_news: TenantNews::default(),
        chunk_news: ChunkNews::new(),
        blobs: options.blobs.clone(),
        checked_blobs: options.blob_checks.iter().map(|(kind, _)| *kind).collect(),
        keyring: keyring.for_database(&*store).await?,
        purges,
        is_replay: options.is_replay,
        remember_for: options.remember_for,
        log_grew: watch::Sender::new(()),
        fatal: watch::Sender::new(None),
        stop: watch::Sender::new(false),
        store,
    })
}

/// Joins the cluster if there is one, and starts taking leases if the store has them.
async fn join(
    engine: &mut Engine,
    cluster: Option<Shared<dyn ClusterConfig>>,
    databases: &Shared<Databases>,
) -> Result<(), Error> {
    let context = engine.node.context.clone();
    if !context.placement.has_leases {
        return Ok(());
    }
    if let Some(cluster) = &cluster {
        engine.node.forward_through(engine.peers.insert(cluster.join(engine.node.clone(), databases.clone()).await?));
    }
    let lease = cluster.map_or(DEFAULT_LEASE, |cluster| cluster.lease());
    engine.leases = Some(LeaseManager::start(context.clone(), engine.peers.clone(), lease).await?);
    // The last holder of the leases may have written after this node opened the store, or an adoption may have begun.
    refuse_unfinished_adoption(&*context.store).await?;
    context.store.refresh().await.map(drop)
}

/// Whether the log's last record is anything but replayed history.
async fn ends_in_live_record(context: &EngineContext) -> Result<bool, Error> {
    let Some(last) = context.store.log(context.store.refresh().await?.previous(), 1).await?.items.pop() else {
        return Ok(false);
    };
    Ok(Body::of(&last)?.metadata.lineage.import != Some(ImportKind::Replay))
}

struct Assembled {
    router: Shared<Router>,
    hosts: Vec<Shared<dyn AnyHost>>,
    keepers: Keepers,
    consumers: Vec<Starting>,
    tail: Shared<Tail>,
    owners: Owners,
    migrations: Vec<Migration>,
}

/// Builds what the plan lists. It is not `async`, since a plan is not `Send` and must not be held across an `await`.
fn assemble<B: CommandBus>(
    context: &Shared<EngineContext>,
    has_been_live: bool,
    mut options: Options,
    common: &Common<B>,
) -> Result<Assembled, Error> {
    let Common { parts, throttles, .. } = common;
    let mut plan = Wiring::<B>::plan();
    plan.check()?;
    if let Some(what) = plan.needs_format_two.as_ref().filter(|_| context.access == Access::ReadWrite) {
        context.store.format().require(Format::Two, what)?;
    }
    plan.cannot_replay.take().filter(|_| context.is_replay).map_or(Ok(()), Err)?;
    if let Some((_, name, _)) =
        options.overrides.iter().find(|(named, ..)| plan.consumers.iter().all(|consumer| consumer.owner != *named))
    {
        return Err(Error::Wiring(format!(
            "`{name}` has options, but is no saga, workflow, projection or sink of this bus"
        )));
    }
    #[cfg(feature = "multi-thread")]
    plan.services.check_stand_ins(&options.stand_ins)?;
    plan.consumer(BUS.into(), TypeId::of::<Dispatcher>(), |setup| {
        Sending(Dispatcher {
            context: setup.context.clone(),
            router: setup.router.clone(),
            saga: None,
            makes_calls: false,
            prefixes: vec![StreamKind::Tick.prefix(BUS), StreamKind::Told.prefix(BUS)],
        })
    });

    let keepers = keepers(context, &mut plan, std::mem::take(&mut options.blob_checks));
    let (Keepers { unique, accumulators, .. }, entities) = (&keepers, &options.entities);
    let mut setup = TargetSetup {
        context,
        parts,
        entities,
        unique,
        accumulators,
        throttles,
        #[cfg(feature = "multi-thread")]
        network: &common.network,
        hosts: Vec::new(),
        routes: Vec::new(),
    };
    plan.targets.into_iter().for_each(|start| start(&mut setup));
    let TargetSetup { hosts, routes, .. } = setup;
    if has_been_live && routes.iter().any(|route| route.signature.kind == StreamKind::Effect) {
        let why = "this store has been live, and a replay would give its instances made-up values for their effects";
        return Err(Error::Wiring(format!("{why}; use a backfill, or replay into a new store")));
    }
    options.layers.push(Shared::new(RetryOnConflict { context: context.clone(), retries: options.conflict_retries }));
    let retries = options.conflict_retries.saturating_add(EXTRA_RETRIES);
    let transactions = Coordinator::new(context.clone(), hosts.iter().cloned().collect(), retries);
    let router = Shared::new(Router::new(routes, options.layers, transactions, plan.sagas)?);
    keepers.blobs.sender.send_through(&router);
    let hosts = hosts.into_iter().map(|(_, host)| host).collect();

    let setup = ConsumerSetup {
        context,
        parts,
        router: &router,
        tail: Shared::default(),
        projections: &plan.projections,
        #[cfg(feature = "multi-thread")]
        network: &common.network,
        #[cfg(feature = "multi-thread")]
        databases: &common.databases,
        #[cfg(feature = "multi-thread")]
        stand_ins: &options.stand_ins,
    };
    let options_of = |owner| -> ConsumerOptions {
        let own = options.overrides.iter().rfind(|(named, ..)| *named == owner);
        own.map_or(&options.consumers, |(.., options)| options).clone()
    };
    let consumers = plan
        .consumers
        .into_iter()
        .map(|consumer| (consumer.start)(&setup, consumer.name, options_of(consumer.owner)))
        .collect();
    let tail = setup.tail;
    Ok(Assembled { router, hosts, keepers, consumers, tail, owners: plan.owners, migrations: plan.migrations })
}

/// Builds the keepers of what the plan lists, and adds the consumers of their deadlines to it.
fn keepers<P>(context: &Shared<EngineContext>, plan: &mut Plan<P>, checks: Checks) -> Keepers {
    fn add_expiry<P, K: Expires>(plan: &mut Plan<P>, keeper: Shared<K>) {
        plan.consumer(K::NAME.into(), TypeId::of::<K>(), |_| Expiry(keeper));
    }
    let sender = Shared::new(SwapSender::new(context.clone()));
    let blobs = Shared::new(BlobKeeper::new(sender.clone(), plan.blobs.clone(), checks));
    let accumulators = Shared::new(AccumulatorKeeper::new(sender, plan.accumulators.clone()));
    if !blobs.kinds.is_empty() {
        add_expiry(plan, blobs.clone());
    }
    if !accumulators.is_empty() {
        add_expiry(plan, accumulators.clone());
    }
    let unique = Shared::new(UniqueRules::new(context.clone(), std::mem::take(&mut plan.unique)));
    Keepers { unique, blobs, accumulators }
}
