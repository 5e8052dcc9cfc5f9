//! Starts and continues the chain of causes that every command and record carries.

use bombay_runtime::platform;

use crate::domain::metadata::Lineage;
use crate::{Metadata, Position};

/// The lineage that starts a new chain of causes, with a fresh correlation id. `trace` is an OpenTelemetry trace id and
/// span id.
pub(crate) fn root(trace: Option<(u128, u64)>) -> Lineage {
    Lineage {
        correlation: u128::from(platform::random_u64()) << 64 | u128::from(platform::random_u64()),
        cause: None,
        depth: 0,
        trace: trace.map(|(trace, _)| trace),
        span: trace.map_or_else(platform::random_u64, |(_, span)| span),
    }
}

/// The lineage of whatever follows from the record at `position`, whose metadata is `cause`.
pub(crate) fn caused_by(position: Position, cause: &Metadata) -> Lineage {
    Lineage { cause: Some(position), depth: cause.lineage.depth.saturating_add(1), ..cause.lineage }
}
