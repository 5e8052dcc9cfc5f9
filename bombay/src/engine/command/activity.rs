//! The last hour of this node's commands and lag, for the console. Nothing is kept until a console turns it on.
//!
//! A command is counted on the node that it was sent on, so its time includes the way to its target's node. The fields of
//! [`Report`] and of all that it holds are part of the wire format.

// A node without a service keeps nothing, and still answers the request of one that has a console.
#![cfg_attr(not(feature = "service"), allow(dead_code))]

use std::collections::{BTreeMap, VecDeque};
use std::sync::OnceLock;
use std::time::Duration;

use bombay_runtime::platform::Mutex;
use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::Call;

pub(crate) const SLOT: Duration = Duration::from_secs(10);
pub(crate) const SLOTS: i64 = 360;
/// Each doubling of a time is divided into this many buckets, so a percentile is at most a fifth too high.
const BUCKETS_PER_DOUBLING: f64 = 4.0;
const MAX_REASON_CHARS: usize = 300;

/// The number of the slot that `time` falls in. It is the same on all nodes.
pub(crate) fn slot_of(time: Timestamp) -> i64 {
    time.unix_micros().div_euclid(SLOT.as_micros() as i64)
}

/// How some commands have ended, and how long they took.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) accepted: u64,
    pub(crate) refused: u64,
    pub(crate) failed: u64,
    /// How many fell in each bucket of time.
    times: BTreeMap<u8, u64>,
}

impl Tally {
    /// The sums saturate, since another node may report any number.
    fn add(&mut self, other: &Self) {
        let add = |sum: &mut u64, count: u64| *sum = sum.saturating_add(count);
        add(&mut self.accepted, other.accepted);
        add(&mut self.refused, other.refused);
        add(&mut self.failed, other.failed);
        other.times.iter().for_each(|(bucket, count)| add(self.times.entry(*bucket).or_default(), *count));
    }

    /// The milliseconds within which this `share` of the commands were answered.
    pub(crate) fn percentile(&self, share: f64) -> Option<f64> {
        let mut left = (self.times.values().map(|count| *count as f64).sum::<f64>() * share).ceil() as u64;
        let (bucket, _) = self.times.iter().find(|(_, count)| {
            left = left.saturating_sub(**count);
            left == 0
        })?;
        Some((f64::from(*bucket) / BUCKETS_PER_DOUBLING).exp2() / 1_000.0)
    }
}

/// What has happened in one slot.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Interval {
    pub(crate) tally: Tally,
    /// The largest lag of any consumer.
    pub(crate) lag: u64,
}

/// What has become of one kind of command.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct CommandActivity {
    pub(crate) tally: Tally,
    pub(crate) last_refusal: Option<(Timestamp, String)>,
    pub(crate) last_failure: Option<(Timestamp, String)>,
}

/// The last hour of one node or of several.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) slots: BTreeMap<i64, Interval>,
    /// By the names of the target and of the command.
    pub(crate) commands: BTreeMap<(String, String), CommandActivity>,
}

impl CommandActivity {
    fn add(&mut self, other: &Self) {
        self.tally.add(&other.tally);
        self.last_refusal = self.last_refusal.take().max(other.last_refusal.clone());
        self.last_failure = self.last_failure.take().max(other.last_failure.clone());
    }
}

impl Report {
    pub(crate) fn merge(mut self, other: Self) -> Self {
        for (number, Interval { tally, lag }) in other.slots {
            let slot = self.slots.entry(number).or_default();
            slot.tally.add(&tally);
            slot.lag = slot.lag.max(lag);
        }
        other.commands.into_iter().for_each(|(names, other)| self.commands.entry(names).or_default().add(&other));
        self
    }
}

#[derive(Default)]
struct Slot {
    number: i64,
    lag: u64,
    commands: BTreeMap<(&'static str, &'static str), CommandActivity>,
}

#[derive(Default)]
pub(crate) struct Activity(OnceLock<Mutex<VecDeque<Slot>>>);

impl Activity {
    pub(crate) fn turn_on(&self) {
        self.0.get_or_init(Mutex::default);
    }

    pub(crate) fn is_on(&self) -> bool {
        self.0.get().is_some()
    }

    fn update(&self, now: Timestamp, change: impl FnOnce(&mut Slot)) {
        let Some(mut slots) = self.0.get().map(Mutex::lock) else { return };
        let number = slot_of(now);
        if slots.back().is_none_or(|last| last.number < number) {
            slots.retain(|slot| slot.number > number - SLOTS);
            slots.push_back(Slot { number, ..Slot::default() });
        }
        slots.back_mut().map(change);
    }

    pub(crate) fn count(&self, now: Timestamp, call: &Call, outcome: &Outcome, taken: Duration) {
        let bucket = ((taken.as_secs_f64() * 1e6).log2() * BUCKETS_PER_DOUBLING).ceil() as u8;
        let reason = |why: &dyn std::fmt::Display| Some((now, format!("{:.MAX_REASON_CHARS$}", why.to_string())));
        let name = if call.is_transaction() { "transaction" } else { call.name() };
        self.update(now, |slot| {
            let CommandActivity { tally, last_refusal, last_failure } =
                slot.commands.entry((call.target(), name)).or_default();
            *tally.times.entry(bucket).or_default() += 1;
            match outcome {
                Ok(_) => tally.accepted += 1,
                Err(Failure::Refused(why)) => (tally.refused, *last_refusal) = (tally.refused + 1, reason(why)),
                Err(Failure::NotSent(why) | Failure::Unknown(why)) => {
                    (tally.failed, *last_failure) = (tally.failed + 1, reason(why));
                }
            }
        });
    }

    pub(crate) fn note_lag(&self, now: Timestamp, lag: u64) {
        self.update(now, |slot| slot.lag = slot.lag.max(lag));
    }

    pub(crate) fn report(&self, now: Timestamp) -> Report {
        let (mut slots, mut commands) = (BTreeMap::new(), BTreeMap::<_, CommandActivity>::new());
        // The lock is taken anew for each slot, so that commands never wait for the whole hour to be added up.
        for number in slot_of(now) - SLOTS + 1..=slot_of(now) {
            let Some(all) = self.0.get().map(Mutex::lock) else { break };
            let Ok(index) = all.binary_search_by_key(&number, |slot| slot.number) else { continue };
            let mut whole = Interval { tally: Tally::default(), lag: all[index].lag };
            for (names, activity) in &all[index].commands {
                whole.tally.add(&activity.tally);
                commands.entry(*names).or_default().add(activity);
            }
            slots.insert(number, whole);
        }
        let commands = commands.into_iter().map(|((target, name), activity)| ((target.into(), name.into()), activity));
        Report { slots, commands: commands.collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_from_another_node_saturate() {
        let most = Tally { accepted: u64::MAX, refused: 1, failed: u64::MAX, times: [(0, u64::MAX), (8, 1)].into() };
        let mut sum = most.clone();
        sum.add(&most);
        assert_eq!((sum.accepted, sum.refused, sum.failed), (u64::MAX, 2, u64::MAX));
        assert_eq!(sum.percentile(0.5), Some(0.001));
    }
}
