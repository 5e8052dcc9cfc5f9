//! Opens a bus: an engine for each of its databases, and its doors for other services. Only the first database must be reachable.

use std::time::Duration;

use bombay_runtime::platform::{self, Shared};
use futures_util::future::join_all;

use super::engine::{self, Common};
use super::options::Options;
use super::shutdown::{Engine, ShutdownGuard};
use crate::Error;
use crate::engine::command::effect::turns::Throttles;
#[cfg(feature = "personal")]
use crate::engine::personal::{self, Forgetter};
use crate::engine::tenant::databases::Databases;
use crate::engine::tenant::directory::in_database;
use crate::engine::until_stopped;
use crate::engine::wiring::CommandBus;
#[cfg(feature = "multi-thread")]
use crate::engine::{integration::network::ServiceNetwork, integration::serve, wiring::Wiring};

/// The pause between two attempts to open a database that was not reached at the start.
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(crate) async fn open<B: CommandBus>(
    mut options: Options,
    parts: &Shared<B::Parts>,
) -> Result<ShutdownGuard, Error> {
    let others = std::mem::take(&mut options.others);
    let names: Vec<_> = others.iter().map(|(name, _)| &name[..]).collect();
    let databases = Shared::new(Databases::new(&names, &options.new_tenants_in, options.requires_tenant)?);
    let others: Vec<_> = others.into_iter().map(|(_, store)| options.for_store(store)).collect();
    #[cfg(feature = "personal")]
    options.personal.keys.iter().try_for_each(|keys| keys.check_apart_from(&options.store))?;
    let store = options.store.open(options.access).await?;
    #[cfg(feature = "personal")]
    let personal::Settings { keys, hooks } = std::mem::take(&mut options.personal);
    #[cfg(feature = "personal")]
    let keyring = match Box::pin(personal::open_keyring(keys, &*store, options.access)).await {
        Ok(keyring) => keyring,
        Err(error) => {
            store.close().await;
            return Err(error);
        }
    };
    #[cfg(not(feature = "personal"))]
    let keyring = Default::default();
    #[cfg(feature = "multi-thread")]
    let network = match ServiceNetwork::open(options.integration.take(), options.access).await {
        Ok(network) => network,
        Err(error) => {
            store.close().await;
            return Err(error);
        }
    };
    let common = Shared::new(Common::<B> {
        databases: databases.clone(),
        parts: parts.clone(),
        throttles: Throttles::new(),
        keyring,
        #[cfg(feature = "multi-thread")]
        network,
    });
    let guard = ShutdownGuard::new(engine::start(0, store, options, &common).await?, databases);
    #[cfg(feature = "service")]
    let guard = guard.with_network(common.network.clone());
    let opening: Vec<_> =
        (1..).zip(others).map(|(database, options)| open_other(database, options, &common, &guard)).collect();
    let opened: Result<(), Error> = join_all(opening).await.into_iter().collect();
    #[cfg(feature = "personal")]
    let opened = match opened {
        Ok(()) => Box::pin(Forgetter::start(guard.tenancy(), hooks)).await.map(|it| _ = guard.forgetter.set(it)),
        failed => failed,
    };
    #[cfg(feature = "multi-thread")]
    let opened = opened.and_then(|()| {
        let serve = |network| serve::start(guard.tenancy(), network, Wiring::<B>::plan().services.exposed);
        common.network.iter().try_for_each(serve)
    });
    if let Err(error) = opened {
        guard.shut_down().await;
        return Err(error);
    }
    Ok(guard)
}

async fn open_engine<B: CommandBus>(database: usize, options: Options, common: &Common<B>) -> Result<Engine, Error> {
    let store = options.store.open(options.access).await?;
    Box::pin(engine::start(database, store, options, common)).await
}

/// Opens a database after the first. If that cannot be reached, a task goes on trying until the bus stops.
async fn open_other<B: CommandBus>(
    database: usize,
    options: Options,
    common: &Shared<Common<B>>,
    guard: &ShutdownGuard,
) -> Result<(), Error> {
    let name = common.databases.name(database).to_owned();
    let mut last_error = match open_engine(database, options.for_store(options.store.clone()), common).await {
        Err(error @ Error::Store(_)) if !options.is_replay => error,
        opened => {
            return opened.map(|engine| guard.others.lock().push(engine)).map_err(|error| in_database(&name, error));
        }
    };
    tracing::error!(database = name, error = %last_error, "a database cannot be opened, so its tenants are not served");
    let (common, others, mut stop) = (common.clone(), Shared::downgrade(&guard.others), guard.opening.subscribe());
    platform::spawn(async move {
        // An attempt is not cut short, so that the engine which it starts is shut down with the others.
        while until_stopped(&mut stop, platform::sleep(RETRY_AFTER)).await.is_some() {
            match open_engine(database, options.for_store(options.store.clone()), &common).await {
                Ok(engine) => {
                    tracing::info!(database = name, "a database has been opened");
                    return others.upgrade().map_or((), |others| others.lock().push(engine));
                }
                Err(error) if error == last_error => {}
                Err(error) => {
                    tracing::error!(database = name, %error, "a database still cannot be opened");
                    last_error = error;
                }
            }
        }
    });
    Ok(())
}
