//! How far a consumer has got, as an application sees it.

use crate::{Error, Position};

/// How far one consumer has got in the log. A consumer is a reader of the log, such as a saga, the sender of a saga's
/// commands, a projection or a sink.
///
/// See [`Bus::consumers`](crate::Bus::consumers) for an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConsumerStatus {
    /// The consumer's name: `saga:NAME`, `workflow:NAME`, `commands:NAME`, `projection:NAME@VERSION`, `sink:NAME`,
    /// `outbox:RECEIVER`, `inbox:PRODUCER`, or `bus` for scheduled commands and those sent with `tell`.
    pub name: String,
    /// The name of the database whose log the consumer reads. It is `main` unless the bus has
    /// [others](crate::Options::database).
    pub database: String,
    /// The position in the log up to which every event has been applied or is a dead letter.
    pub position: Position,
    /// How many positions the consumer is behind the end of the log.
    pub lag: u64,
    /// How many dead letters hold up the later events of their key, including the events that wait behind them.
    pub parked: usize,
    /// Why the consumer has stopped, keeps failing or makes no progress, if it does. An event that has run into the
    /// [time limit](crate::ConsumerOptions::time_limit) shows here for as long as it holds up its key.
    pub trouble: Option<Error>,
}

/// Combines the statuses from several nodes of one `database` into one for each consumer, sorted by name.
pub(crate) fn merge(database: &str, parts: Vec<ConsumerStatus>) -> Vec<ConsumerStatus> {
    let mut merged: Vec<ConsumerStatus> = Vec::new();
    for part in parts {
        match merged.iter_mut().find(|whole| whole.name == part.name) {
            Some(whole) => {
                (whole.position, whole.lag) = (whole.position.min(part.position), whole.lag.max(part.lag));
                whole.parked = whole.parked.saturating_add(part.parked);
                whole.trouble = whole.trouble.take().or(part.trouble);
            }
            None => merged.push(ConsumerStatus { database: database.into(), ..part }),
        }
    }
    merged.sort_by(|a, b| a.name.cmp(&b.name));
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parked_counts_from_other_nodes_saturate() {
        let (name, database) = Default::default();
        let part =
            ConsumerStatus { name, database, position: Position::ZERO, lag: 0, parked: usize::MAX, trouble: None };
        assert_eq!(merge("main", vec![part.clone(), part])[0].parked, usize::MAX);
    }
}
