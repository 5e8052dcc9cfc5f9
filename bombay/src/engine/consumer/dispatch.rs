//! Sends the commands that stand in the log. Each has an id made from its place there, so a
//! redelivery is a repeat and has no second effect.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicBool;

use bombay_runtime::platform::Shared;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::{Consumer, Delivery, Setback, by_lane};
use crate::bus::answer::Failure;
use crate::bus::call::{Call, Details, Origin};
use crate::bus::router::Router;
use crate::bus::stream::{self, Kind};
use crate::domain::codec;
use crate::domain::key::check_id;
use crate::engine::claim::{Answer, Claim, Remember};
use crate::engine::context::Core;
use crate::engine::record::{Body, Bounced, Order, Step, caused_by};
use crate::store::port::{Commit, Record, Span, Table};
use crate::{Error, Metadata, Position, Reason};

/// The most links from a command, a deadline or a tick to what it causes.
pub(in crate::engine) const MAX_CHAIN: u32 = 1_000;

pub(in crate::engine) struct Dispatcher {
    pub(in crate::engine) core: Shared<Core>,
    pub(in crate::engine) router: Shared<Router>,
    /// The saga or reactor whose commands these are; `None` for scheduled and told ones.
    pub(in crate::engine) saga: Option<&'static str>,
    pub(in crate::engine) prefixes: Vec<Vec<u8>>,
}

/// What came of one record's commands.
#[derive(Default)]
struct Sent {
    bounced: Vec<Bounce>,
    setback: Option<Setback>,
}

/// A refused command of a saga.
struct Bounce {
    index: usize,
    /// It holds the note that takes the refusal back.
    commit: Commit,
}

#[derive(Default)]
pub(in crate::engine) struct Work {
    sent: HashMap<Position, Sent>,
    bounced: Vec<Commit>,
}

/// Says that a refusal has gone back already, though its record failed and will be sent again.
fn bounce_mark(position: Position, index: usize) -> Vec<u8> {
    format!("{}{index}", bounce_marks(position)).into()
}

fn bounce_marks(position: Position) -> String {
    format!("bounced {position} ")
}

impl Dispatcher {
    async fn send_lane(&self, deliveries: Vec<&Delivery>) -> Vec<(Position, Sent)> {
        let mut results = Vec::new();
        for delivery in deliveries {
            let sent = self.send_record(delivery).await;
            let failed = sent.setback.is_some();
            results.push((delivery.record.position, sent));
            if failed {
                break;
            }
        }
        results
    }

    /// Commands to different targets go out together, and those to one target in order.
    async fn send_record(&self, Delivery { record, is_retry, .. }: &Delivery) -> Sent {
        let unsent = |setback| Sent { setback: Some(setback), ..Sent::default() };
        let Body { steps, metadata, .. } = match Body::of(record) {
            Ok(body) => body,
            Err(error) => return unsent(error.into()),
        };
        let marks = match self.marks(record, &steps).await {
            Ok(marks) => marks,
            Err(error) => return unsent(error.into()),
        };
        let mut by_target = BTreeMap::<_, Vec<_>>::new();
        for (index, step) in steps.iter().enumerate() {
            match step {
                Step::Undelivered(_, reason) if !is_retry => return unsent(Setback::Unwanted(reason.clone())),
                // The saga knows it as refused, so it must not get a second chance.
                Step::Send(_) if !marks.is_empty() && marks.contains(&bounce_mark(record.position, index)) => {}
                Step::Send(order) | Step::Undelivered(order, _) => {
                    by_target.entry((&order.target, &order.id)).or_default().push((index, order))
                }
                _ => {}
            }
        }
        if !by_target.is_empty() && metadata.lineage.depth >= MAX_CHAIN {
            return unsent(Setback::Unwanted(Error::ChainTooLong(MAX_CHAIN).to_string()));
        }
        let sending = by_target.into_values().map(|orders| async {
            let mut bounced = Vec::new();
            let setback = self.send_orders(record, &metadata, orders, &mut bounced).await.err();
            (bounced, setback)
        });
        let (bounced, setbacks): (Vec<_>, Vec<_>) = futures_util::future::join_all(sending).await.into_iter().unzip();
        // A failure that a retry may cure outranks a refusal, which would let the record be set aside.
        let setback = setbacks.into_iter().flatten().min_by_key(|setback| matches!(setback, Setback::Unwanted(_)));
        Sent { bounced: bounced.into_iter().flatten().collect(), setback }
    }

    /// Only a record with several commands can have had one refused and another fail.
    async fn marks(&self, record: &Record, steps: &[Step]) -> Result<Vec<Vec<u8>>, Error> {
        if steps.iter().filter(|step| matches!(step, Step::Send(_))).count() < 2 {
            return Ok(Vec::new());
        }
        let span = Span::prefix(bounce_marks(record.position).as_bytes());
        Ok(self.core.store.entries(Table::Marks, span, steps.len()).await?.into_iter().map(|(key, _)| key).collect())
    }

    async fn send_orders(
        &self,
        record: &Record,
        cause: &Metadata,
        orders: Vec<(usize, &Order)>,
        bounced: &mut Vec<Bounce>,
    ) -> Result<(), Setback> {
        let (source, mut outcome) = (stream::parts(&record.stream)?, Ok(()));
        for (index, order) in orders {
            let call =
                self.call(record, source.kind, cause, index, order).map_err(|error| self.setback(order, error))?;
            let reason = match self.router.send(&call).await {
                Ok(_) => continue,
                Err(Failure::Refused(reason)) => reason,
                Err(Failure::NotSent(error) | Failure::Unknown(error)) => return Err(self.setback(order, error)),
            };
            if source.kind != Kind::Saga {
                outcome = Err(Setback::Unwanted(format!("`{}` was refused: {reason}", order.command)));
            } else {
                let mut commit = Commit::default();
                // The target stores nothing of this refusal. Without a claim, a copy of the command that is still on its
                // way to some node could take effect after the saga has been told that it did not.
                if reason == Reason::NotFound && self.core.placement.is_shared {
                    let answer = Answer::Refused(Reason::NotFound);
                    Claim::of(&call)?.store(&self.core, &call, answer, Remember::ForAWhile, &mut commit)?;
                }
                let refusal = codec::encode(&Bounced { order: order.clone(), reason, sent_by: record.version })?;
                let metadata = self.core.stamp(caused_by(record.position, cause), cause.hlc);
                let note = Body::new(&order.command, refusal, metadata);
                commit.notes.push(note.into_note(Kind::Refusal.stream(source.owner, source.id))?);
                bounced.push(Bounce { index, commit });
            }
        }
        outcome
    }

    fn setback(&self, Order { target, id, command, .. }: &Order, error: Error) -> Setback {
        match error.into() {
            Setback::Failed(error) => {
                let id =
                    self.router.by_name(target, command).map(|signature| (signature.id_text)(id)).unwrap_or_default();
                Setback::Failed(Error::Handler(format!("`{command}` to {target} {}: {error}", id.escape_debug())))
            }
            setback => setback,
        }
    }

    fn call(&self, record: &Record, kind: Kind, cause: &Metadata, index: usize, order: &Order) -> Result<Call, Error> {
        let signature = self.router.by_name(&order.target, &order.command)?;
        check_id(&order.id)?;
        let (origin, id) = match (&cause.command_id, self.saga) {
            (Some(id), None) if kind == Kind::Told => (Origin::Caller, id.clone()),
            // With the logical clock in it, the id stays unique outside this store too.
            (_, saga) => (
                saga.map_or(Origin::Schedule, Origin::Saga),
                format!("{}-{:x}-{}-{index}", saga.unwrap_or("tick"), cause.hlc, record.position).into(),
            ),
        };
        Ok(Call(Shared::new(Details {
            stream: signature.kind.stream(signature.target, &order.id).into(),
            signature,
            payload: order.payload.clone(),
            id,
            origin,
            principal: cause.principal.clone(),
            lineage: caused_by(record.position, cause),
            after_hlc: cause.hlc,
            unclaimed: AtomicBool::new(false),
            admitted: AtomicBool::new(false),
        })))
    }
}

impl Consumer for Dispatcher {
    type Work = Work;

    const ACTS_OUTSIDE: bool = true;

    /// Ticks and told commands have no order among them, so each has a lane of its own.
    fn lane(&self, record: &Record) -> Result<Option<Vec<u8>>, Error> {
        let sends = |step: &Step| matches!(step, Step::Send(_) | Step::Undelivered(..));
        let is_mine = self.prefixes.iter().any(|prefix| record.stream.starts_with(prefix));
        let lane =
            || if self.keeps_order() { record.stream.clone() } else { record.position.get().to_be_bytes().into() };
        Ok((is_mine && Body::of(record)?.steps.iter().any(sends)).then(lane))
    }

    fn keeps_order(&self) -> bool {
        self.saga.is_some()
    }

    /// Sends all lanes at once, so that their commands share syncs.
    async fn prepare(&self, work: &mut Work, deliveries: &[&Delivery]) {
        let mut sending = FuturesUnordered::new();
        for lane in by_lane(deliveries) {
            sending.push(self.send_lane(lane));
        }
        while let Some(results) = sending.next().await {
            work.sent.extend(results);
        }
    }

    async fn handle(&self, work: &mut Work, delivery: &Delivery) -> Result<(), Setback> {
        let sent = match work.sent.remove(&delivery.record.position) {
            Some(sent) => sent,
            None => self.send_record(delivery).await,
        };
        for Bounce { index, mut commit } in sent.bounced {
            if sent.setback.is_some() {
                commit.put(Table::Marks, bounce_mark(delivery.record.position, index), Vec::new());
            }
            work.bounced.push(commit);
        }
        sent.setback.map_or(Ok(()), Err)
    }

    fn finish(&self, work: &mut Work, commit: &mut Commit) {
        for Commit { notes, expects, writes, .. } in work.bounced.drain(..) {
            commit.notes.extend(notes);
            commit.expects.extend(expects);
            commit.writes.extend(writes);
        }
    }
}
