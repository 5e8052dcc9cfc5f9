//! How the commands of the last hour have ended and how long they took, and the lag meanwhile.

use std::time::Duration;

use serde::Serialize;

use super::{Queries, Text};
use crate::Timestamp;
use crate::engine::command::activity::{CommandActivity, SLOT, SLOTS, Tally, slot_of};

/// After this long without an answer from the other nodes, this node's own figures are shown.
const OTHERS_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub(crate) struct Activity {
    slot_seconds: u64,
    slot_count: i64,
    /// How long the present slot has lasted.
    open_seconds: f64,
    /// The slots in which some node was running, oldest first.
    slots: Vec<Slot>,
    commands: Vec<Command>,
    /// Why the figures are only this node's, if they are.
    gap: Option<String>,
}

#[derive(Serialize)]
struct Figures {
    accepted: u64,
    refused: u64,
    failed: u64,
    median_ms: Option<f64>,
    p99_ms: Option<f64>,
}

#[derive(Serialize)]
struct Slot {
    /// How many slots it lies before the present one.
    age: i64,
    #[serde(flatten)]
    figures: Figures,
    lag: f64,
}

#[derive(Serialize)]
struct Command {
    target: String,
    name: String,
    #[serde(flatten)]
    figures: Figures,
    last_refusal: Option<(Text<Timestamp>, String)>,
    last_failure: Option<(Text<Timestamp>, String)>,
}

impl Figures {
    fn of(tally @ Tally { accepted, refused, failed, .. }: &Tally) -> Self {
        let [median_ms, p99_ms] = [0.5, 0.99].map(|share| tally.percentile(share));
        Self { accepted: *accepted, refused: *refused, failed: *failed, median_ms, p99_ms }
    }
}

impl Queries<'_> {
    pub(crate) async fn activity(&self) -> Activity {
        let (report, gap) = match tokio::time::timeout(OTHERS_TIMEOUT, self.node.activity()).await {
            Ok(Ok(report)) => (report, None),
            Ok(Err(error)) => (self.node.own_activity(), Some(error.to_string())),
            Err(_) => (self.node.own_activity(), Some("another node does not answer".into())),
        };
        let now = self.node.now();
        // Another node's clock may be a little ahead.
        let slots = report.slots.range(..=slot_of(now)).map(|(number, slot)| Slot {
            age: slot_of(now).saturating_sub(*number),
            figures: Figures::of(&slot.tally),
            lag: slot.lag as f64,
        });
        let commands = report.commands.into_iter().map(|((target, name), command)| {
            let CommandActivity { tally, last_refusal, last_failure } = command;
            let [last_refusal, last_failure] =
                [last_refusal, last_failure].map(|last| last.map(|(time, why)| (Text(time), why)));
            Command { target, name, figures: Figures::of(&tally), last_refusal, last_failure }
        });
        Activity {
            slot_seconds: SLOT.as_secs(),
            slot_count: SLOTS,
            open_seconds: now.unix_micros().rem_euclid(SLOT.as_micros() as i64) as f64 / 1e6,
            slots: slots.collect(),
            commands: commands.collect(),
            gap,
        }
    }
}
