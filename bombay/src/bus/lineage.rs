//! Starts and continues the chain of causes that every command and record carries.

use bombay_runtime::platform;

use crate::domain::metadata::Lineage;
use crate::{CommandId, Metadata, Position};

/// The lineage that starts a new chain of causes, with a fresh correlation id. `trace` is an OpenTelemetry trace id and
/// span id.
pub(crate) fn root(trace: Option<(u128, u64)>) -> Lineage {
    let correlation = u128::from(platform::random_u64()) << 64 | u128::from(platform::random_u64());
    Lineage {
        correlation,
        cause: None,
        depth: 0,
        trace: trace.map(|(trace, _)| trace),
        span: trace.map_or(span_of(correlation), |(_, span)| span),
        import: None,
    }
}

/// The span id of a caller that has no trace. Format 2 does not store it, so this function must not change.
pub(crate) fn span_of(correlation: u128) -> u64 {
    correlation as u64
}

/// The id of a command whose caller gave it none. Format 2 does not store it, so this function must not change.
pub(crate) fn generated_command_id(correlation: u128) -> CommandId {
    hex::encode(correlation.to_be_bytes()).into()
}

/// The bytes of [`generated_command_id`], to compare an id with them without allocating.
pub(crate) fn command_id_of(correlation: u128) -> [u8; 32] {
    let mut digits = [0; 32];
    // This fails only if the lengths do not match.
    let _ = hex::encode_to_slice(correlation.to_be_bytes(), &mut digits);
    digits
}

/// The lineage of whatever follows from the record at `position`, whose metadata is `cause`.
pub(crate) fn caused_by(position: Position, cause: &Metadata) -> Lineage {
    Lineage { cause: Some(position), depth: cause.lineage.depth.saturating_add(1), ..cause.lineage }
}
