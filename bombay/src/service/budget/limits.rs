//! A service's limits, worked out from the memory, descriptors and cores that it has.

use super::memory;
use crate::descriptors;
use crate::service::UploadLimits;

const MIB: usize = 1 << 20;
/// Without a setting, a service plans for no more memory than this, since the machine may have other work.
const MAX_DEFAULT_MEMORY: u64 = 4 << 30;
/// The memory that is left to the store, the aggregates and the program itself.
const BASE_BYTES: usize = 128 * MIB;
/// Fewer connections than this could not be divided among principals.
const MIN_CONNECTIONS: usize = 16;

/// The limits that the application or the operator has set.
#[derive(Clone, Copy, Default)]
pub(in crate::service) struct Settings {
    pub(in crate::service) memory: Option<u64>,
    pub(in crate::service) connections: Option<usize>,
    pub(in crate::service) subscriptions: Option<usize>,
    pub(in crate::service) uploads: UploadLimits,
    /// Whether the bus has blobs, whose transfers need descriptors too.
    pub(in crate::service) has_blobs: bool,
}

/// Each limit is what one principal may take, unless its comment says otherwise.
pub(in crate::service) struct Limits {
    /// The memory that the whole process plans for.
    pub(in crate::service) memory: u64,
    /// The connections of all clients together.
    pub(in crate::service) connections: usize,
    /// The WebSockets of all clients together that have not yet authenticated.
    pub(in crate::service) handshakes: usize,
    /// The text of one answer.
    pub(in crate::service) answer_bytes: usize,
    /// The rows of one window, whether as stored or as rendered.
    pub(in crate::service) window_bytes: usize,
    pub(in crate::service) subscriptions: usize,
    pub(in crate::service) uploads: UploadLimits,
    /// The cached plans of all clients' queries together.
    pub(in crate::service) plan_bytes: usize,
    /// The pools of memory are multiples of this. All of them together, with the connections, are about 15 units.
    pub(super) unit: usize,
    pub(super) scans: usize,
    /// How many of the runtime's workers a principal may occupy.
    pub(super) turns: usize,
    pub(super) heavy_threads: usize,
}

impl Limits {
    pub(in crate::service) fn new(settings: Settings) -> Self {
        let memory = settings.memory.unwrap_or_else(|| memory::allowed().min(MAX_DEFAULT_MEMORY));
        // The cap keeps the pools' arithmetic from overflowing. In 4 GiB a unit is 256 MiB.
        let bytes = usize::try_from(memory).unwrap_or(usize::MAX).min(usize::MAX / 4);
        let unit = (bytes.saturating_sub(BASE_BYTES) / 31 * 2).max(8 * MIB);
        let scaled = |in_4_gib: usize| (unit / MIB).min(1 << 16) * in_4_gib / 256;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let for_transfers = if settings.has_blobs { descriptors::for_connections() / 5 } else { 0 };
        let connections =
            settings.connections.unwrap_or(scaled(36_000)).min(descriptors::for_connections() - for_transfers);
        Self {
            memory,
            connections: connections.clamp(MIN_CONNECTIONS, 1 << 24),
            handshakes: scaled(1_024),
            answer_bytes: unit / 2,
            window_bytes: (unit / 8).max(2 * MIB),
            subscriptions: settings.subscriptions.unwrap_or(scaled(10_000)).min(1 << 24),
            uploads: settings.uploads.within(for_transfers),
            plan_bytes: unit / 8,
            unit,
            scans: (unit / (8 * MIB)).clamp(2, 8),
            turns: (cores - 1).max(1),
            // A thread needs memory too, for what it parses and validates.
            heavy_threads: (cores / 2).min(unit / (16 * MIB)).max(1),
        }
    }

    /// How many connections are kept from authenticated requests, so that a new one can always take another's place.
    pub(in crate::service) fn spare_connections(&self) -> usize {
        self.connections / 8
    }
}
