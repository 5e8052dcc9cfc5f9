//! How a bus is opened.

use std::any::{TypeId, type_name};
use std::time::Duration;

use bombay_runtime::EntityOptions;
use bombay_runtime::Shared;
use tokio::sync::watch;

use super::cluster::ClusterConfig;
use crate::bus::interceptor::{Interceptor, Layer};
use crate::domain::blob::Blob;
use crate::domain::blob::kind::BlobKind;
use crate::engine::command::blobs::Checks;
#[cfg(feature = "multi-thread")]
use crate::engine::integration::{Mirror, mirrors::StandIn, network};
#[cfg(feature = "personal")]
use crate::engine::personal::{self, Forgotten};
use crate::engine::time::clock::{BEFORE_HISTORY, Clock};
use crate::store::Access;
use crate::store::blobs::{BlobReader, BlobStore};
use crate::{Aggregate, EffectError, MaybeSend, MaybeSync};
#[cfg(feature = "personal")]
use crate::{BoxError, store::keys::KeyStore};
use crate::{ConsumerOptions, Store};

/// The store and the settings of a bus. A path or a [`Store`] converts into `Options` with the default settings.
///
/// ```
/// use bombay::intercept::{Log, Timeout};
/// use std::time::Duration;
///
/// let options = bombay::Options::new("fines-data")
///     .intercept(Log::new())
///     .intercept(Timeout::new(Duration::from_secs(5)));
/// ```
#[must_use]
pub struct Options {
    pub(super) store: Store,
    /// The databases after the first, each with its name.
    pub(super) others: Vec<(String, Store)>,
    pub(super) new_tenants_in: Vec<String>,
    pub(super) requires_tenant: bool,
    pub(super) access: Access,
    pub(super) blobs: Option<BlobStore>,
    pub(super) blob_checks: Checks,
    #[cfg(feature = "personal")]
    pub(super) personal: personal::Settings,
    pub(crate) cluster: Option<Shared<dyn ClusterConfig>>,
    #[cfg(feature = "multi-thread")]
    pub(crate) integration: Option<network::Settings>,
    #[cfg(feature = "multi-thread")]
    pub(super) stand_ins: Vec<StandIn>,
    pub(crate) clock: Clock,
    pub(super) is_replay: bool,
    /// Whether old instances are purged in the background.
    pub(crate) sweeps: bool,
    pub(super) rebuilt_without_purged: Vec<String>,
    pub(super) drain: Duration,
    pub(super) layers: Vec<Shared<dyn Layer>>,
    pub(super) conflict_retries: u32,
    pub(super) entities: EntityOptions,
    pub(super) snapshot_every: u64,
    pub(super) remember_for: Duration,
    pub(super) consumers: ConsumerOptions,
    /// The options of single consumers, each with the id and the name of the type that it was given for.
    pub(super) overrides: Vec<(TypeId, &'static str, ConsumerOptions)>,
}

impl Options {
    /// The default settings, on a [`Store`] or on the embedded store at a path.
    ///
    /// See [`Options`] for an example.
    pub fn new(store: impl Into<Store>) -> Self {
        let store = store.into();
        Self {
            blobs: store.default_blobs(),
            blob_checks: Vec::new(),
            #[cfg(feature = "personal")]
            personal: personal::Settings::default(),
            store,
            others: Vec::new(),
            new_tenants_in: Vec::new(),
            requires_tenant: false,
            access: Access::ReadWrite,
            cluster: None,
            #[cfg(feature = "multi-thread")]
            integration: None,
            #[cfg(feature = "multi-thread")]
            stand_ins: Vec::new(),
            clock: Clock::Platform,
            is_replay: false,
            sweeps: true,
            rebuilt_without_purged: Vec::new(),
            drain: Duration::from_secs(10),
            layers: Vec::new(),
            conflict_retries: 3,
            entities: EntityOptions::default(),
            snapshot_every: 100,
            remember_for: Duration::from_hours(7 * 24),
            consumers: ConsumerOptions::default(),
            overrides: Vec::new(),
        }
    }

    /// Disables the default tenant, so that a call which names no [tenant](crate::Bus::tenant) fails. The inbox
    /// then takes each event in the tenant that it was published in.
    ///
    /// The bus does not open on a store that has data without a tenant; [`Store::adopt`] assigns that data to a tenant.
    ///
    /// See [`Store::adopt`] for an example.
    pub fn require_tenant(self) -> Self {
        Self { requires_tenant: true, ..self }
    }

    /// Adds a database for [tenants](crate::Bus::tenant) to live in, with a log and consumers of its own. Its `name` is
    /// 1 to 64 letters, digits, `_`, `-` or `.`, and must never change. The store that these options were made with is
    /// `main`.
    ///
    /// If it cannot be reached, the bus opens without it, and keeps trying.
    ///
    /// ```
    /// use bombay::{Options, Store};
    ///
    /// let options = Options::new(Store::memory()).database("east", Store::memory()).new_tenants_in(["east"]);
    /// ```
    pub fn database(mut self, name: impl Into<String>, store: impl Into<Store>) -> Self {
        self.others.push((name.into(), store.into()));
        self
    }

    /// The databases among which new tenants are spread, by a hash of their names. By default those are all.
    ///
    /// See [`database`](Self::database) for an example.
    pub fn new_tenants_in(self, databases: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { new_tenants_in: databases.into_iter().map(Into::into).collect(), ..self }
    }

    /// The settings for the engine of one database.
    pub(super) fn for_store(&self, store: Store) -> Self {
        Self {
            store,
            others: Vec::new(),
            new_tenants_in: Vec::new(),
            cluster: self.cluster.clone(),
            #[cfg(feature = "multi-thread")]
            integration: None,
            #[cfg(feature = "multi-thread")]
            stand_ins: self.stand_ins.clone(),
            blobs: self.blobs.clone(),
            blob_checks: self.blob_checks.clone(),
            #[cfg(feature = "personal")]
            personal: personal::Settings::default(),
            clock: self.clock.clone(),
            rebuilt_without_purged: self.rebuilt_without_purged.clone(),
            layers: self.layers.clone(),
            entities: self.entities.clone(),
            consumers: self.consumers.clone(),
            overrides: self.overrides.clone(),
            ..*self
        }
    }

    /// Where the bytes of [blobs](crate::blobs::Blob) are kept. With the embedded store that is by default the folder
    /// `blobs` in its directory, and with the memory store it is memory. PostgreSQL has no default.
    ///
    /// See [`BlobStore`] for an example.
    pub fn blobs(self, store: impl Into<BlobStore>) -> Self {
        Self { blobs: Some(store.into()), ..self }
    }

    /// Has `check` look at each blob of one `kind` whose bytes have landed, before its aggregate hears of it. If that
    /// returns [`EffectError::Refused`], the blob fails with that reason. After any other error it stays pending, and
    /// is checked again. A check may take ten minutes, and several run in the order in which they were added.
    ///
    /// ```
    /// # use bombay::blobs::Blob;
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct UploadEnded(Blob);
    /// # #[derive(bombay::Event, Debug, serde::Serialize, serde::Deserialize)] enum BookEvent { Scanned(Blob) }
    /// # #[derive(Debug, Default)] struct Book;
    /// # #[bombay::aggregate(name = "book", id = u32, event = BookEvent, always_exists)]
    /// # impl Book {
    /// #     #[command] fn hear(&self, ended: UploadEnded) -> BookEvent { BookEvent::Scanned(ended.0) }
    /// #     #[blobs(max_bytes = 1, outcome = UploadEnded)] fn scans(&self) -> &[Blob] { &[] }
    /// # }
    /// use bombay::{EffectError, Options, Store};
    /// use tokio::io::AsyncReadExt;
    ///
    /// let options = Options::new(Store::memory()).check_blobs(Book::SCANS, async |_, content| {
    ///     let mut start = Vec::new();
    ///     content.take(5).read_to_end(&mut start).await?;
    ///     if start == b"%PDF-" { Ok(()) } else { Err(EffectError::Refused("it is no PDF".into())) }
    /// });
    /// ```
    pub fn check_blobs<A: Aggregate, F: Future<Output = Result<(), EffectError<String>>> + MaybeSend + 'static>(
        mut self,
        kind: BlobKind<A>,
        check: impl Fn(Blob, BlobReader) -> F + MaybeSend + MaybeSync + 'static,
    ) -> Self {
        self.blob_checks.push((kind.terms, Shared::new(check)));
        self
    }

    /// Where the keys of [`Personal`](crate::Personal) values are kept. There is no default, since they must be kept
    /// apart from the data.
    ///
    /// See [`KeyStore`] for an example.
    #[cfg(feature = "personal")]
    pub fn keys(mut self, keys: KeyStore) -> Self {
        self.personal.keys = Some(keys);
        self
    }

    /// Has `erase` called for each subject that is [forgotten](crate::Bus::forget), here or by another service with the
    /// same key store, to delete the application's own copies. It may be called more than once for a subject. After an
    /// error, a panic or a minute it is called again, and later subjects wait.
    ///
    /// ```
    /// # use bombay::{Options, Store, personal::Forgotten};
    /// # async fn remove_from_search(_: &str) -> std::io::Result<()> { Ok(()) }
    /// let options = Options::new(Store::memory())
    ///     .on_forget(async |person: Forgotten| Ok(remove_from_search(&person.subject).await?));
    /// ```
    #[cfg(feature = "personal")]
    pub fn on_forget<F: Future<Output = Result<(), BoxError>> + Send + 'static>(
        mut self,
        erase: impl Fn(Forgotten) -> F + Send + Sync + 'static,
    ) -> Self {
        self.personal.hooks.push(Box::new(move |forgotten| Box::pin(erase(forgotten))));
        self
    }

    /// Lets a new version of the projection with this stored `name` be built, although instances that it folds have
    /// been [purged](crate::Bus::purge). Its rows then lack their share, so without this the bus does not open.
    pub fn rebuild_without_purged(mut self, name: impl Into<String>) -> Self {
        self.rebuilt_without_purged.push(name.into());
        self
    }

    /// Opens an existing store just to read: commands fail, no deadline fires and no consumer runs.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let store = bombay::Store::memory();
    /// # Library::open(store.clone()).await?.shutdown().await?;
    /// let library = Library::open(bombay::Options::new(store).read_only()).await?;
    /// let error = library.ask(&Barcode(7), Shelve).await.unwrap_err();
    /// assert_eq!(error.fault(), Some(&bombay::Error::ReadOnly));
    /// # Ok(()) }
    /// ```
    pub fn read_only(self) -> Self {
        Self { access: Access::ReadOnly, ..self }
    }

    /// Opens the store for a [replay](crate::Bus::replay), which must have it to itself. The bus's clock then moves
    /// only with the history that is replayed, and no effect's handler runs.
    ///
    /// See [`Bus::replay`](crate::Bus::replay) for an example.
    pub fn replay(self) -> Self {
        Self { is_replay: true, clock: Clock::Virtual(watch::Sender::new(BEFORE_HISTORY)), ..self }
    }

    /// How long a shutdown lets a running effect finish whose sender no longer waits for it, and how long a
    /// move waits for a tenant's effects and sinks; 10 seconds by default.
    pub fn drain(self, drain: Duration) -> Self {
        Self { drain, ..self }
    }

    /// Adds an interceptor. It runs inside those that were added before it, so the first one added is the outermost.
    ///
    /// See [`Authorize`](crate::intercept::Authorize) for an example.
    #[doc(alias = "middleware")]
    pub fn intercept(mut self, interceptor: impl Interceptor) -> Self {
        self.layers.push(Shared::new(interceptor));
        self
    }

    /// How many times a command is decided again if its commit conflicts with another writer's; 3 by default.
    pub fn conflict_retries(self, conflict_retries: u32) -> Self {
        Self { conflict_retries, ..self }
    }

    /// How many instances of each aggregate stay in memory and for how long, and the settings of their mailboxes.
    #[doc(alias = "passivation")]
    pub fn entities(self, entities: EntityOptions) -> Self {
        Self { entities, ..self }
    }

    /// How many events lie between two snapshots, for the aggregates and sagas that declare `snapshot`; 100 by default.
    pub fn snapshot_every(self, events: u64) -> Self {
        Self { snapshot_every: events.max(1), ..self }
    }

    /// How long the id of a command that wrote no events is remembered, so that a repeat gets the first answer; 7 days
    /// by default.
    pub fn remember_commands_for(self, remember_for: Duration) -> Self {
        Self { remember_for, ..self }
    }

    /// The settings of every saga, projection and sink that has none of its own.
    ///
    /// See [`ConsumerOptions`] for an example.
    pub fn consumers(self, consumers: ConsumerOptions) -> Self {
        Self { consumers: consumers.for_all(), ..self }
    }

    /// The settings of the saga, workflow, projection or sink `T`. They also apply to the sending of its commands.
    ///
    /// See [`ConsumerOptions`] for an example.
    pub fn consumer<T: 'static>(mut self, options: ConsumerOptions) -> Self {
        self.overrides.push((TypeId::of::<T>(), type_name::<T>(), options));
        self
    }

    /// Connects the bus to [other services](crate::integration), under the name `service`: 1 to 64
    /// letters, digits, `_`, `-` or `.`. The name must never change, since receivers use it to remember which events
    /// they have had.
    ///
    /// All nodes of a cluster must give the same name. `network` must use other ports than the cluster's own network,
    /// and its namespace is ignored. Without this call, or on a read-only bus, nothing is sent to another service or
    /// received from one.
    ///
    /// ```
    /// use bombay::{Options, remote::Network};
    ///
    /// let network = Network::default().listen("tcp/127.0.0.1:7500");
    /// let options = Options::new("library-data").integration("library", network);
    /// ```
    #[cfg(feature = "zenoh")]
    pub fn integration(mut self, service: impl Into<String>, network: bombay_runtime::remote::Network) -> Self {
        self.integration = Some((service.into(), Shared::new(network)));
        self
    }

    /// Gives the mirror `M` exactly these rows, in place of its source's: for a test, or to run a service alone. What
    /// it has copied before is deleted. For a mirror that is `per_tenant`, they are the default tenant's rows.
    ///
    /// See [`Mirror`] for an example.
    #[cfg(feature = "multi-thread")]
    pub fn stand_in<M: Mirror>(mut self, rows: impl IntoIterator<Item = (M::Key, M)>) -> Self {
        self.stand_ins.push(StandIn::of(rows));
        self
    }
}

impl<S: Into<Store>> From<S> for Options {
    fn from(store: S) -> Self {
        Self::new(store)
    }
}
