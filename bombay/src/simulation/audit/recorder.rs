//! Records every answer that a node gives to a command, whether a caller or a saga sent it.
//!
//! The recorder is the outermost interceptor. It fails the run at once if an acknowledged command is not stored, or if
//! a repeated command gets a different answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use bombay_runtime::platform::Mutex;
use tokio::sync::Notify;

use crate::bus::stream::StreamId;
use crate::domain::order::Incarnation;
use crate::domain::tenant::Tenant;
use crate::engine::journal::record::Body;
use crate::intercept::{Call, Failure, Interceptor, Next, Origin, Outcome};
use crate::simulation::process::Process;
use crate::simulation::store::Disk;
use crate::simulation::trace::TraceEvent;
use crate::simulation::world::Violation;
use crate::store::port::Record;
use crate::{Position, Reason, Receipt, Version};

/// A command's target and id, and its index if it is in a transaction.
pub(super) type Key = (StreamId, String, Option<u8>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Accepted {
        version: Version,
        events: u32,
    },
    Refused,
    /// The target did not exist, or had been purged. This is not final: it may exist by the time that the command is
    /// sent again, and the answer to a copy from before the purge may still be on its way.
    Absent,
}

/// A record's tenant and its first position, which stay the same when the tenant moves.
pub(super) type RecordId = (Tenant, Position);

pub(super) fn id_of(record: &Record) -> Option<RecordId> {
    Some((Tenant::of(&record.stream), Body::of(record).ok()?.first_position(record.position)))
}

#[derive(Clone)]
pub(super) struct Answer {
    pub(super) verdict: Verdict,
    /// The record that caused the command, such as a saga's event.
    pub(super) cause: Option<RecordId>,
}

#[derive(Default)]
pub(in crate::simulation) struct Answers {
    all: Mutex<BTreeMap<Key, Answer>>,
    /// The latest receipt that a transaction has given, with the store's incarnation, until the audit takes it.
    of_transaction: Mutex<Option<(Receipt, Incarnation)>>,
    has_receipt: Notify,
}

impl Answers {
    pub(super) fn snapshot(&self) -> BTreeMap<Key, Answer> {
        self.all.lock().clone()
    }

    pub(super) async fn next_of_transaction(&self) -> (Receipt, Incarnation) {
        loop {
            self.has_receipt.notified().await;
            if let Some(latest) = self.of_transaction.lock().take() {
                return latest;
            }
        }
    }

    pub(in crate::simulation) fn copy(&self) -> Self {
        Self { all: Mutex::new(self.snapshot()), ..Self::default() }
    }

    /// Forgets the answers since `backup` was copied, because a restore has undone their commands.
    pub(in crate::simulation) fn restore(&self, backup: &Self) {
        *self.all.lock() = backup.snapshot();
    }
}

pub(in crate::simulation) struct AnswerRecorder(pub(in crate::simulation) Arc<Process>);

impl Interceptor for AnswerRecorder {
    async fn intercept(&self, call: &Call, next: Next<'_>) -> Outcome {
        let disk = self.disk_of(call);
        let began_in = call.envelope().incarnation.unwrap_or_else(|| disk.incarnation());
        if call.envelope().incarnation == Some(disk.incarnation())
            && let Some(cause) = call.envelope().lineage.cause.filter(|cause| !disk.is_replicated(*cause))
        {
            let what = format!("{} was sent because of #{cause}, before the standby had that", call.name());
            self.0.world.fail(Violation { what, subject: None });
        }
        let outcome = next.run().await;
        // An answer that was on its way during a restore may be about a command that the restore has undone.
        if began_in == disk.incarnation() {
            self.record(call, disk, &outcome);
        }
        outcome
    }
}

impl AnswerRecorder {
    /// The disk with the record that caused `call`, or else the first.
    fn disk_of(&self, call: &Call) -> &Disk {
        let (world, envelope) = (&self.0.world, call.envelope());
        let has_cause = |disk: &&Disk| match envelope.incarnation.filter(|_| disk.is_shared()) {
            Some(incarnation) => disk.has_had(incarnation),
            None => envelope
                .lineage
                .cause
                .and_then(|cause| disk.record_at(cause))
                .is_some_and(|it| envelope.tenant.owns(&it.stream)),
        };
        world.disks.iter().find(has_cause).unwrap_or(world.first_disk())
    }

    fn record(&self, call: &Call, disk: &Disk, outcome: &Outcome) {
        let world = &self.0.world;
        let subject = format!("{} {}", call.target(), call.target_id().escape_debug());
        let sender = match (call.origin(), call.envelope().lineage.cause) {
            (Origin::Caller, _) | (_, None) => call.id().as_str().escape_debug().to_string(),
            (_, Some(cause)) => format!("of #{cause}"),
        };
        let command = format!("{} to {subject} ({sender})", call.name());
        let fail = |what: &str| {
            world.fail(Violation { what: format!("{what}: {command}"), subject: Some(subject.clone()) });
        };
        // An instance that has been purged no longer knows its commands.
        let is_purged = disk.tombstones.lock().contains(&call.stream()[..]);
        let (text, verdict) = match outcome {
            Ok(Receipt { version, events, repeat, .. }) => (
                format!("accepts {command}{}", if *repeat { " as a repeat" } else { "" }),
                Some(Verdict::Accepted { version: *version, events: *events }),
            ),
            Err(Failure::Refused(reason)) => (
                format!("refuses {command}: {reason}"),
                Some(if *reason == Reason::NotFound || is_purged { Verdict::Absent } else { Verdict::Refused }),
            ),
            Err(failure) => (format!("fails {command}: {failure}"), None),
        };
        world.trace(self.0.node, TraceEvent::Step(text));
        if let Some(receipt) = outcome.as_ref().ok().filter(|receipt| receipt.events > 0 && !is_purged) {
            match world.disks.iter().find(|disk| is_stored(disk, call, receipt)) {
                None => fail(&format!("a command was acknowledged and is not stored at #{}", receipt.position)),
                Some(disk) if !disk.is_replicated(receipt.position) => {
                    fail("a command was acknowledged before the standby had it")
                }
                Some(_) => {}
            }
        }
        if let (Ok(receipt), Some(_)) = (outcome, call.envelope().part) {
            *world.answers.of_transaction.lock() = Some((receipt.clone(), world.first_disk().incarnation()));
            world.answers.has_receipt.notify_one();
        }
        let Some(verdict) = verdict else { return };
        // A seal has the cause of the effect that has made it, and is none of the commands which that cause intended.
        let cause = call.envelope().lineage.cause.filter(|_| call.envelope().swap.is_none());
        let (key, answer) = (
            (call.stream().clone(), call.id().to_string(), call.envelope().part),
            Answer { verdict, cause: cause.and_then(|cause| id_of(&disk.record_at(cause)?)) },
        );
        let mut answers = world.answers.all.lock();
        let first = answers.entry(key).or_insert(answer.clone());
        if first.verdict == Verdict::Absent {
            *first = answer;
        } else if ![first.verdict, Verdict::Absent].contains(&verdict) && !is_purged {
            fail("a command that was sent again got another answer");
        }
    }
}

fn is_stored(disk: &Disk, call: &Call, receipt: &Receipt) -> bool {
    disk.record_at(receipt.position).is_some_and(|record| {
        let is_its_own = Body::of(&record).is_ok_and(|body| body.metadata.command_id() == Some(call.id()));
        is_its_own && *record.stream == **call.stream() && record.version == receipt.version
    })
}
