//! How far a consumer has got, as an application sees it.

use crate::{Error, Position};

/// How far a saga, its commands, a projection or a sink has got.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConsumerStatus {
    /// `saga:NAME`, `commands:NAME`, `projection:NAME@VERSION`, `sink:NAME`, `outbox:RECEIVER`,
    /// `inbox:PRODUCER`, or `bus` for scheduled and told commands.
    pub name: String,
    /// Every event up to here has been applied or is a dead letter.
    pub position: Position,
    /// How many positions that is behind the end of the log.
    pub lag: u64,
    /// How many dead letters hold up their key.
    pub parked: usize,
    /// Why it has stopped or stalled, if it has.
    pub trouble: Option<Error>,
}

/// Combines the statuses from several nodes into one for each consumer, sorted by name.
pub(crate) fn merge(parts: Vec<ConsumerStatus>) -> Vec<ConsumerStatus> {
    let mut merged: Vec<ConsumerStatus> = Vec::new();
    for part in parts {
        match merged.iter_mut().find(|whole| whole.name == part.name) {
            Some(whole) => {
                (whole.position, whole.lag) = (whole.position.min(part.position), whole.lag.max(part.lag));
                whole.parked += part.parked;
                whole.trouble = whole.trouble.take().or(part.trouble);
            }
            None => merged.push(part),
        }
    }
    merged.sort_by(|a, b| a.name.cmp(&b.name));
    merged
}
