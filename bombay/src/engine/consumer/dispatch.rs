//! Sends the commands that stand in the log. Each has an id made from its place there, so a
//! redelivery is a repeat and has no second effect.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicBool;

use bombay_runtime::platform::Shared;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::{Consumer, Delivery, Setback};
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::{Call, Details, Origin};
use crate::bus::router::Router;
use crate::bus::stream::{self, Kind};
use crate::domain::codec;
use crate::domain::key::check_id;
use crate::engine::context::Core;
use crate::engine::record::{Body, Bounced, Order, Step, caused_by};
use crate::store::port::{Commit, Note, Record};
use crate::{Error, Metadata, Position};

/// The most links from a command, a deadline or a tick to what it causes.
const MAX_CHAIN: u32 = 1_000;

pub(in crate::engine) struct Dispatcher {
    pub(in crate::engine) core: Shared<Core>,
    pub(in crate::engine) router: Shared<Router>,
    /// The saga or reactor whose commands these are; `None` for scheduled and told ones.
    pub(in crate::engine) saga: Option<&'static str>,
    pub(in crate::engine) prefixes: Vec<Vec<u8>>,
}

/// For each refused command of a saga, the note that takes the refusal back to it.
type Sent = Result<Vec<Note>, Setback>;

#[derive(Default)]
pub(in crate::engine) struct Work {
    sent: HashMap<Position, Sent>,
    notes: Vec<Note>,
}

impl Dispatcher {
    async fn send_lane(&self, deliveries: Vec<&Delivery>) -> Vec<(Position, Sent)> {
        let mut results = Vec::new();
        for delivery in deliveries {
            let sent = self.send_record(delivery).await;
            let failed = sent.is_err();
            results.push((delivery.record.position, sent));
            if failed {
                break;
            }
        }
        results
    }

    /// Commands to different targets go out together, and those to one target in order.
    async fn send_record(&self, Delivery { record, is_retry, .. }: &Delivery) -> Sent {
        let Body { steps, metadata, .. } = Body::of(record)?;
        let mut by_target = BTreeMap::<_, Vec<_>>::new();
        for (index, step) in steps.iter().enumerate() {
            match step {
                Step::Undelivered(_, reason) if !is_retry => return Err(Setback::Unwanted(reason.clone())),
                Step::Send(order) | Step::Undelivered(order, _) => {
                    by_target.entry((&order.target, &order.id)).or_default().push((index, order))
                }
                _ => {}
            }
        }
        if !by_target.is_empty() && metadata.lineage.depth >= MAX_CHAIN {
            return Err(Setback::Unwanted(Error::ChainTooLong(MAX_CHAIN).to_string()));
        }
        let sending = by_target.into_values().map(|orders| self.send_orders(record, &metadata, orders));
        let mut results = futures_util::future::join_all(sending).await;
        // A failure that a retry may cure outranks a refusal, which would let the record be set aside.
        results.sort_by_key(|sent| matches!(sent, Err(Setback::Unwanted(_))));
        Ok(results.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    async fn send_orders(&self, record: &Record, cause: &Metadata, orders: Vec<(usize, &Order)>) -> Sent {
        let source = stream::parts(&record.stream)?;
        let (mut notes, mut unwanted) = (Vec::new(), None);
        for (index, order) in orders {
            let reason = match self.send(record, source.kind, cause, index, order).await {
                Ok(_) => continue,
                Err(Failure::Refused(reason)) => reason,
                Err(Failure::NotSent(error) | Failure::Unknown(error)) => return Err(error.into()),
            };
            if source.kind == Kind::Saga {
                let bounced = codec::encode(&Bounced { order: order.clone(), reason, sent_by: record.version })?;
                let metadata = self.core.stamp(caused_by(record.position, cause), cause.hlc);
                notes.push(
                    Body::new(&order.command, bounced, metadata)
                        .into_note(Kind::Refusal.stream(source.owner, source.id))?,
                );
            } else {
                unwanted = Some(format!("`{}` was refused: {reason}", order.command));
            }
        }
        unwanted.map_or(Ok(notes), |reason| Err(Setback::Unwanted(reason)))
    }

    async fn send(&self, record: &Record, kind: Kind, cause: &Metadata, index: usize, order: &Order) -> Outcome {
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
        let call = Call(Shared::new(Details {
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
        }));
        self.router.send(&call).await
    }
}

impl Consumer for Dispatcher {
    type Work = Work;

    const ACTS_OUTSIDE: bool = true;

    fn lane(&self, record: &Record) -> Option<Vec<u8>> {
        let sends = |step: &Step| matches!(step, Step::Send(_) | Step::Undelivered(..));
        let mine = self.prefixes.iter().any(|prefix| record.stream.starts_with(prefix));
        (mine && Body::of(record).map_or(true, |body| body.steps.iter().any(sends))).then(|| record.stream.clone())
    }

    /// Sends all lanes at once, so that their commands share syncs.
    async fn prepare(&self, work: &mut Work, deliveries: &[&Delivery]) {
        let mut lanes = BTreeMap::<&[u8], Vec<&Delivery>>::new();
        for delivery in deliveries {
            lanes.entry(&delivery.lane).or_default().push(delivery);
        }
        let mut sending = FuturesUnordered::new();
        for lane in lanes.into_values() {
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
        work.notes.extend(sent?);
        Ok(())
    }

    fn finish(&self, work: &mut Work, commit: &mut Commit) {
        commit.notes.append(&mut work.notes);
    }
}
