//! Counts the records that were added to the log after a position, for each part of the console's diagram of the bus.
//!
//! The counts come from the log, which the whole cluster shares. So the write path keeps no counters, and every node
//! gives the same answer.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::map::key;
use super::{Queries, Text};
use crate::bus::stream::{self, StreamKind};
use crate::engine::journal::record::{Body, StoredIntent};
use crate::{Error, Position};

/// The most records that are read. If more were added, the counts are scaled up from the latest ones.
const MAX_SAMPLE: u64 = 1_000;

#[derive(Deserialize)]
pub(crate) struct TrafficQuery {
    after: Option<Position>,
}

#[derive(Serialize)]
pub(crate) struct Traffic {
    head: Text<Position>,
    records: f64,
    is_estimate: bool,
    counts: BTreeMap<String, f64>,
}

impl Queries<'_> {
    pub(crate) async fn traffic(&self, TrafficQuery { after }: TrafficQuery) -> Result<Traffic, Error> {
        let head = self.node.head().await?;
        let gained = head.get().saturating_sub(after.unwrap_or(head).get());
        let start = head.get() - gained.min(MAX_SAMPLE);
        let mut sample = Vec::new();
        if gained > 0 {
            sample = self.node.log(Position::new(start), gained.min(MAX_SAMPLE) as usize).await?;
            sample.retain(|record| record.position <= head);
        }
        // A rewind leaves a gap in the positions, which is no traffic.
        let has_gap = sample.first().is_some_and(|first| first.position.get() > start + 1);
        let gained = if has_gap { gained.min(MAX_SAMPLE) } else { gained };
        let covered = sample.last().map_or(gained, |record| record.position.get() - start);
        let weight = gained as f64 / covered.max(1) as f64;

        let mut counts = BTreeMap::new();
        let mut count = |kind, owner: &str, name: &str| *counts.entry(key(kind, owner, name)).or_default() += weight;
        let is_effect = |name: &str| self.node.owners().find(StreamKind::Effect, name).is_some();
        let mut last_command = None;
        for record in &sample {
            let (Ok(parts), Ok(body)) = (stream::parts(&record.stream), Body::of(record)) else { continue };
            match parts.kind {
                StreamKind::Aggregate => {
                    count("events", "", parts.owner);
                    count("event", parts.owner, &body.name);
                    // The events of one command are adjacent in the log, so a command is counted only at its first
                    // event.
                    let command = Some((&record.stream, body.metadata.command_id));
                    if command != last_command {
                        count("aggregate", "", parts.owner);
                        count("command", parts.owner, &body.metadata.command.unwrap_or_default());
                    }
                    last_command = command;
                }
                StreamKind::Saga | StreamKind::Reactor => count("saga", "", parts.owner),
                StreamKind::Deadline => count("deadline", parts.owner, &body.name),
                _ => {}
            }
            // A side effect writes no record, so it is counted at the intent that sends its command.
            for intent in &body.intents {
                if let StoredIntent::Send(command) = intent
                    && is_effect(&command.target)
                {
                    count("effect", "", &command.target);
                    count("command", &command.target, &command.command);
                }
            }
        }
        Ok(Traffic { head: Text(head), records: sample.len() as f64 * weight, is_estimate: covered < gained, counts })
    }
}
