//! How a bus is opened.

use std::any::{TypeId, type_name};
use std::time::Duration;

use bombay_runtime::EntityOptions;

use crate::bus::interceptor::{Interceptor, Layer};
use crate::engine::node::peers::ClusterConfig;
use crate::engine::time::clock::Clock;
use crate::store::Access;
use crate::{ConsumerOptions, Store};

/// The store and the settings of a bus. A path or a [`Store`] converts into it.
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
    pub(super) access: Access,
    pub(crate) cluster: Option<Box<dyn ClusterConfig>>,
    #[cfg(feature = "zenoh")]
    pub(super) integration: Option<(String, bombay_runtime::remote::Network)>,
    pub(crate) clock: Clock,
    pub(super) layers: Vec<Box<dyn Layer>>,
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
    pub fn new(store: impl Into<Store>) -> Self {
        Self {
            store: store.into(),
            access: Access::ReadWrite,
            cluster: None,
            #[cfg(feature = "zenoh")]
            integration: None,
            clock: Clock::Platform,
            layers: Vec::new(),
            conflict_retries: 3,
            entities: EntityOptions::default(),
            snapshot_every: 100,
            remember_for: Duration::from_hours(7 * 24),
            consumers: ConsumerOptions::default(),
            overrides: Vec::new(),
        }
    }

    /// Opens an existing store just to read: commands fail, no deadline fires and no consumer runs.
    pub fn read_only(self) -> Self {
        Self { access: Access::ReadOnly, ..self }
    }

    /// Adds an interceptor inside those added before it.
    pub fn intercept(mut self, interceptor: impl Interceptor) -> Self {
        self.layers.push(Box::new(interceptor));
        self
    }

    /// How often a command is decided again after another writer got in first; 3 by default.
    pub fn conflict_retries(self, conflict_retries: u32) -> Self {
        Self { conflict_retries, ..self }
    }

    /// How many instances of each aggregate stay in memory, for how long, and their mailboxes.
    pub fn entities(self, entities: EntityOptions) -> Self {
        Self { entities, ..self }
    }

    /// How many events lie between the snapshots of what declares `snapshot`; 100 by default.
    pub fn snapshot_every(self, events: u64) -> Self {
        Self { snapshot_every: events.max(1), ..self }
    }

    /// How long the id of a command that wrote no events is remembered; 7 days by default.
    pub fn remember_commands_for(self, remember_for: Duration) -> Self {
        Self { remember_for, ..self }
    }

    /// The settings of every saga, projection and sink that has none of its own.
    pub fn consumers(self, consumers: ConsumerOptions) -> Self {
        Self { consumers, ..self }
    }

    /// The settings of the saga, projection or sink `T`. A saga's apply to its commands too.
    pub fn consumer<T: 'static>(mut self, options: ConsumerOptions) -> Self {
        self.overrides.push((TypeId::of::<T>(), type_name::<T>(), options));
        self
    }

    /// Connects the bus's [outbox and inbox](crate::integration) to other services, under the name `service`: 1 to 64
    /// letters, digits, `_`, `-` or `.`. Receivers remember what they have had by that name, so it can never change.
    ///
    /// All nodes of a cluster give the same name. `network` needs other ports than the cluster's own, and its
    /// namespace is not used. Without this call, or read-only, the outbox waits and nothing comes in.
    #[cfg(feature = "zenoh")]
    pub fn integration(mut self, service: impl Into<String>, network: bombay_runtime::remote::Network) -> Self {
        self.integration = Some((service.into(), network));
        self
    }
}

impl<S: Into<Store>> From<S> for Options {
    fn from(store: S) -> Self {
        Self::new(store)
    }
}
