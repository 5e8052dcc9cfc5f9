//! The outbox for one receiver: a consumer that turns domain events into integration events and sends them.
//!
//! The log is its queue, and its checkpoint moves only after the receiver's acknowledgement. A receiver that is down or
//! refuses a frame makes the outbox wait, and never causes a dead letter. One that cannot serve a single tenant does,
//! so that the other tenants go on. Such a dead letter is retried for ever.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use bombay_runtime::platform::Shared;

use super::frame::Acknowledged;
use super::frame::{Event, MAX_MESSAGES, MAX_MESSAGES_BYTES, Message};
use super::network::ServiceNetwork;
use super::{Published, Publishes};
use crate::bus::stream;
use crate::domain::codec;
use crate::engine::consumer::{Consumer, Delivery, HandleError};
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::record::Body;
use crate::engine::panic_to_error;
use crate::engine::time::clock::Clock;
use crate::store::port::Commit;
use crate::{Aggregate, Error, Position};

/// How long a message waits whose tenant the receiver cannot serve just now.
const DEFERRED_FOR: Duration = Duration::from_secs(2);

/// One `impl Publishes` of the application: how one aggregate's events become one type of integration event.
pub(crate) struct Publication {
    /// The prefix of the names of the aggregate's streams.
    prefix: Vec<u8>,
    name: &'static str,
    encode: fn(&Decoded) -> Result<Option<Vec<u8>>, Error>,
}

impl Publication {
    pub(crate) fn of<B: Publishes<A, E>, A: Aggregate, E: Published>() -> Self {
        Self {
            prefix: stream::StreamKind::Aggregate.prefix(A::NAME),
            name: E::NAME,
            encode: |record| B::publish(record.recorded()?).as_ref().map(codec::encode_value).transpose(),
        }
    }
}

pub(crate) struct OutboxRunner {
    pub(crate) clock: Clock,
    /// `None` if the bus was opened without `Options::integration`.
    pub(crate) network: Option<Shared<ServiceNetwork>>,
    pub(crate) receiver: &'static str,
    pub(crate) publications: Vec<Publication>,
}

#[derive(Default)]
pub(crate) struct Batch {
    outcomes: HashMap<Position, Result<(), HandleError>>,
    /// The ordering keys of the messages that the receiver has deferred. Their later messages must not overtake those.
    deferred: BTreeSet<Vec<u8>>,
}

/// The messages of the next frame, each with the record that it came from.
#[derive(Default)]
struct NextFrame<'a> {
    deliveries: Vec<&'a Delivery>,
    messages: Vec<Message>,
    bytes: usize,
}

fn no_network() -> Error {
    Error::Wiring("the bus was opened without `Options::integration`, so its outbox waits".into())
}

impl OutboxRunner {
    fn publications<'a>(&'a self, record: &'a Decoded) -> impl Iterator<Item = &'a Publication> {
        self.publications.iter().filter(|publication| record.bare_stream().starts_with(&publication.prefix))
    }

    fn message(&self, record: &Decoded) -> Result<Option<Message>, Error> {
        let mut events = Vec::new();
        for Publication { name, encode, .. } in self.publications(record) {
            events.extend(panic_to_error(|| encode(record))?.map(|body| Event { name: (*name).into(), body }));
        }
        if events.is_empty() {
            return Ok(None);
        }
        let (source, body @ Body { metadata, .. }) = (stream::parts(&record.stream)?, record.body()?);
        let tenant = record.tenant.name().map(|name| format!("{}:{name}/", name.len())).unwrap_or_default();
        let message = Message {
            tenant: record.tenant.clone(),
            key: [tenant.as_bytes(), source.owner.as_bytes(), b"/", source.id].concat(),
            sequence: record.version.get(),
            // A message that is sent again after its tenant has been moved must not look new.
            position: Some(body.first_position(record.position).get()),
            time: metadata.time,
            events,
            hlc: metadata.hlc,
            trace: Some(metadata.lineage.into()),
        };
        message.check().map(|()| Some(message))
    }

    /// Sends the records in as few frames as they fit. After a record that fails, the later records with its ordering
    /// key are left unsent. After a frame that is not acknowledged, all later records are left unsent.
    async fn send_all(&self, batch: &mut Batch, deliveries: &[&Delivery]) {
        let (mut frame, mut ended) = (NextFrame::default(), BTreeSet::new());
        for &delivery in deliveries {
            if ended.contains(&delivery.ordering_key) {
                continue;
            }
            let outcome = match self.message(&delivery.record) {
                Ok(Some(message)) => {
                    let is_full =
                        frame.messages.len() == MAX_MESSAGES || frame.bytes + message.size() > MAX_MESSAGES_BYTES;
                    if is_full && !self.send(batch, std::mem::take(&mut frame)).await {
                        return;
                    }
                    if batch.deferred.contains(&delivery.ordering_key) {
                        continue;
                    }
                    frame.bytes += message.size();
                    frame.messages.push(message);
                    frame.deliveries.push(delivery);
                    continue;
                }
                Ok(None) => Ok(()),
                Err(panic @ Error::Panicked(_)) => Err(HandleError::Unhandled(panic.to_string())),
                Err(error) => Err(HandleError::Failed(error)),
            };
            if outcome.is_err() {
                ended.insert(&delivery.ordering_key);
            }
            batch.outcomes.insert(delivery.record.position, outcome);
        }
        if !frame.messages.is_empty() {
            self.send(batch, frame).await;
        }
    }

    /// Sends one frame, notes the outcome for each of its records in `batch`, and returns whether the frame was
    /// acknowledged.
    async fn send(&self, batch: &mut Batch, NextFrame { deliveries, messages, .. }: NextFrame<'_>) -> bool {
        let answer = match &self.network {
            Some(network) => network.send(self.receiver, messages).await,
            None => Err(no_network()),
        };
        for (index, Delivery { record, is_retry, ordering_key, .. }) in deliveries.into_iter().enumerate() {
            let outcome = match &answer {
                // The receiver ignores a message that is older than one it has had, which is normally a harmless
                // repeat. But a retried dead letter was never delivered and now cannot be, so the operator is told.
                Ok(Acknowledged { older, .. }) if *is_retry && older.contains(&index) => {
                    Err(HandleError::Unhandled(format!(
                        "`{}` ignored it, because it has had a later event of the same key; discard it",
                        self.receiver
                    )))
                }
                Ok(Acknowledged { deferred, .. }) if deferred.contains(&index) => {
                    batch.deferred.insert(ordering_key.clone());
                    let cause =
                        Error::Unavailable(format!("`{}` cannot take events for {} now", self.receiver, record.tenant));
                    Err(HandleError::RetryAt(self.clock.now() + DEFERRED_FOR, cause))
                }
                Ok(_) => Ok(()),
                Err(error) => Err(HandleError::Interrupted(error.clone())),
            };
            batch.outcomes.insert(record.position, outcome);
        }
        answer.is_ok()
    }
}

impl Consumer for OutboxRunner {
    type Batch = Batch;

    const HAS_SIDE_EFFECTS: bool = true;
    const COMMITS_DEAD_LETTERS_FIRST: bool = true;
    const NEEDS_OTHER_SERVICE: bool = true;

    fn ordering_key(&self, record: &Decoded) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.publications(record).next().map(|_| record.bare_stream().into()))
    }

    fn cannot_run(&self) -> Option<Error> {
        self.network.is_none().then(no_network)
    }

    async fn prepare(&self, batch: &mut Batch, deliveries: &[&Delivery]) {
        self.send_all(batch, deliveries).await;
    }

    async fn handle(&self, batch: &mut Batch, delivery: &Delivery) -> Result<(), HandleError> {
        let position = delivery.record.position;
        if !batch.outcomes.contains_key(&position) {
            self.send_all(batch, &[delivery]).await;
        }
        batch.outcomes.remove(&position).unwrap_or(Err(HandleError::Interrupted(Error::Busy)))
    }

    fn finish(&self, _: &mut Batch, _: &mut Commit) {}
}
