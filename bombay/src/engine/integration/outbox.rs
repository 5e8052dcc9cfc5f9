//! Sends one receiver what the log's events become for it. The log is the queue, and the checkpoint follows the
//! acknowledgement. Whatever is wrong with the receiver only makes it wait.

use std::collections::{BTreeSet, HashMap};

use bombay_runtime::platform::Shared;

use super::frame::{Event, MAX_MESSAGES, Message, ROOM};
use super::{Published, Publishes};
use crate::bus::stream;
use crate::domain::codec;
use crate::engine::consumer::{Consumer, Delivery, Setback};
use crate::engine::context::Core;
use crate::engine::guarded;
use crate::engine::record::{self, Body};
use crate::store::port::{Commit, Record};
use crate::{Aggregate, Error, Position};

/// One `impl Publishes`.
pub(in crate::engine) struct Publication {
    /// What the aggregate's streams start with.
    prefix: Vec<u8>,
    name: &'static str,
    encode: fn(&Record) -> Result<Option<Vec<u8>>, Error>,
}

impl Publication {
    pub(in crate::engine) fn of<B: Publishes<A, E>, A: Aggregate, E: Published>() -> Self {
        Self {
            prefix: stream::Kind::Aggregate.prefix(A::NAME),
            name: E::NAME,
            encode: |record| B::publish(&record::recorded(record)?).as_ref().map(codec::encode_readable).transpose(),
        }
    }
}

pub(in crate::engine) struct Sender {
    pub(in crate::engine) core: Shared<Core>,
    pub(in crate::engine) receiver: &'static str,
    pub(in crate::engine) publications: Vec<Publication>,
}

#[derive(Default)]
pub(in crate::engine) struct Work {
    outcomes: HashMap<Position, Result<(), Setback>>,
}

/// The messages of the next frame, each with the record that it came from.
#[derive(Default)]
struct Packing<'a> {
    deliveries: Vec<&'a Delivery>,
    messages: Vec<Message>,
    bytes: usize,
}

fn no_network() -> Error {
    Error::Wiring("the bus was opened without `Options::integration`, so its outbox waits".into())
}

impl Sender {
    fn publications<'a>(&'a self, record: &'a Record) -> impl Iterator<Item = &'a Publication> {
        self.publications.iter().filter(|publication| record.stream.starts_with(&publication.prefix))
    }

    fn message(&self, record: &Record) -> Result<Option<Message>, Error> {
        let mut events = Vec::new();
        for Publication { name, encode, .. } in self.publications(record) {
            events.extend(guarded(|| encode(record))?.map(|body| Event { name: (*name).into(), body }));
        }
        if events.is_empty() {
            return Ok(None);
        }
        let (source, metadata) = (stream::parts(&record.stream)?, Body::of(record)?.metadata);
        let message = Message {
            key: [source.owner.as_bytes(), b"/", source.id].concat(),
            sequence: record.version.get(),
            time: metadata.time,
            events,
            hlc: metadata.hlc,
            trace: Some(metadata.lineage.into()),
        };
        message.check().map(|()| Some(message))
    }

    /// Sends frame after frame. A lane ends at a record that fails, and all of it at a frame that is not acknowledged.
    async fn send_all(&self, work: &mut Work, deliveries: &[&Delivery]) {
        let (mut packing, mut ended) = (Packing::default(), BTreeSet::new());
        for &delivery in deliveries {
            if ended.contains(&delivery.lane) {
                continue;
            }
            let outcome = match self.message(&delivery.record) {
                Ok(Some(message)) => {
                    let is_full = packing.messages.len() == MAX_MESSAGES || packing.bytes + message.size() > ROOM;
                    if is_full && !self.send(work, std::mem::take(&mut packing)).await {
                        return;
                    }
                    packing.bytes += message.size();
                    packing.messages.push(message);
                    packing.deliveries.push(delivery);
                    continue;
                }
                Ok(None) => Ok(()),
                Err(panic @ Error::Panicked(_)) => Err(Setback::Unwanted(panic.to_string())),
                Err(error) => Err(Setback::Failed(error)),
            };
            if outcome.is_err() {
                ended.insert(&delivery.lane);
            }
            work.outcomes.insert(delivery.record.position, outcome);
        }
        if !packing.messages.is_empty() {
            self.send(work, packing).await;
        }
    }

    /// Returns whether the frame was acknowledged.
    async fn send(&self, work: &mut Work, Packing { deliveries, messages, .. }: Packing<'_>) -> bool {
        let answer = match &self.core.link {
            Some(link) => link.send(self.receiver, messages).await,
            None => Err(no_network()),
        };
        for (index, Delivery { record, is_retry, .. }) in deliveries.into_iter().enumerate() {
            let outcome = match &answer {
                // From the log, an older one is a repeat. From the dead letters it was overtaken, and an operator must know.
                Ok(older) if *is_retry && older.contains(&index) => Err(Setback::Unwanted(format!(
                    "`{}` ignored it, because it has had a later event of the same key; discard it",
                    self.receiver
                ))),
                Ok(_) => Ok(()),
                Err(error) => Err(Setback::Interrupted(error.clone())),
            };
            work.outcomes.insert(record.position, outcome);
        }
        answer.is_ok()
    }
}

impl Consumer for Sender {
    type Work = Work;

    const ACTS_OUTSIDE: bool = true;
    const COMMITS_LETTERS_FIRST: bool = true;
    const WAITS_FOR_OTHERS: bool = true;

    fn lane(&self, record: &Record) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.publications(record).next().map(|_| record.stream.clone()))
    }

    fn cannot_run(&self) -> Option<Error> {
        self.core.link.is_none().then(no_network)
    }

    async fn prepare(&self, work: &mut Work, deliveries: &[&Delivery]) {
        self.send_all(work, deliveries).await;
    }

    async fn handle(&self, work: &mut Work, delivery: &Delivery) -> Result<(), Setback> {
        let position = delivery.record.position;
        if !work.outcomes.contains_key(&position) {
            self.send_all(work, &[delivery]).await;
        }
        work.outcomes.remove(&position).unwrap_or(Err(Setback::Interrupted(Error::Busy)))
    }

    fn finish(&self, _: &mut Work, _: &mut Commit) {}
}
