//! The outbox for one receiver: a consumer that turns domain events into integration events and sends them.
//!
//! The log is its queue, and its checkpoint moves only after the receiver's acknowledgement. A receiver that is down or
//! refuses a frame makes the outbox wait, and never causes a dead letter. One that cannot serve a single tenant does,
//! so that the other tenants go on. Such a dead letter is retried for ever.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use bombay_runtime::platform::{self, Mutex, Shared, Stopwatch};

use super::frame::{Acknowledged, Event, Frame, MAX_MESSAGES, MAX_MESSAGES_BYTES, Message};
use super::publish::{Published, Publishes};
use super::receipts::Floor;
use super::resend::Receipts;
use crate::bus::stream;
use crate::domain::personal::encode_outgoing;
use crate::engine::consumer::{Consumer, Delivery, HandleError};
use crate::engine::context::EngineContext;
use crate::engine::integration::network::{CALL_TIMEOUT, Door, ServiceNetwork, no_network};
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::record::Body;
use crate::engine::panic_to_error;
use crate::store::partition::Partitions;
use crate::store::port::Commit;
use crate::{Aggregate, Error, Position};

/// How long a message waits whose tenant the receiver cannot serve just now.
const DEFERRED_FOR: Duration = Duration::from_secs(2);
/// How often an outbox shows its receipts and leaves its floors, and how long it waits for the answer to that.
const CHECK_EVERY: Duration = Duration::from_secs(3);
const WAITS: &str = "its outbox waits";

pub(crate) fn consumer_name(receiver: &str) -> String {
    format!("outbox:{receiver}")
}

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
            encode: |record| B::publish(record.recorded()?).as_ref().map(encode_outgoing).transpose(),
        }
    }
}

pub(crate) struct OutboxRunner {
    context: Shared<EngineContext>,
    /// `None` if the bus was opened without `Options::integration`.
    network: Option<Shared<ServiceNetwork>>,
    receiver: &'static str,
    publications: Vec<Publication>,
    receipts: Receipts,
    /// The time since the last frame without messages.
    checked: Mutex<Stopwatch>,
}

#[derive(Default)]
pub(crate) struct Batch {
    outcomes: HashMap<Position, Result<(), HandleError>>,
    /// The ordering keys of the messages that the receiver has deferred. Their later messages must not overtake those.
    deferred: BTreeSet<Vec<u8>>,
    /// The partitions of the messages that have been acknowledged.
    sent: Partitions,
}

/// The messages of the next frame, each with the record that it came from.
#[derive(Default)]
struct NextFrame<'a> {
    deliveries: Vec<&'a Delivery>,
    messages: Vec<Message>,
    bytes: usize,
}

impl OutboxRunner {
    /// `database` is the name of the one whose log it reads.
    pub(crate) fn new(
        (context, database): (Shared<EngineContext>, &str),
        network: Option<Shared<ServiceNetwork>>,
        receiver: &'static str,
        publications: Vec<Publication>,
    ) -> Self {
        let receipts = Receipts::new(context.clone(), consumer_name(receiver), database);
        Self { context, network, receiver, publications, receipts, checked: Mutex::new(Stopwatch::start()) }
    }

    async fn call(&self, messages: Vec<Message>, floors: &[Floor], limit: Duration) -> Result<Acknowledged, Error> {
        let network = self.network.as_ref().ok_or_else(|| no_network(WAITS))?;
        let frame = Frame::write(&network.service, messages, self.receipts.audit(floors.into())?)?;
        network.call((self.receiver, Door::Inbox), frame, limit).await
    }

    fn next_check_in(&self) -> Duration {
        CHECK_EVERY.saturating_sub(self.checked.lock().elapsed())
    }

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
        let answer = self.call(messages, &[], CALL_TIMEOUT).await;
        let answer = answer.and_then(|answer| self.receipts.note(&answer, &[]).map(|()| answer));
        for (index, Delivery { record, is_retry, ordering_key, partition, .. }) in deliveries.into_iter().enumerate() {
            if answer.is_ok() {
                batch.sent = batch.sent.union((*partition).into());
            }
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
                    Err(HandleError::RetryAt(self.context.clock.now() + DEFERRED_FOR, cause))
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
        self.network.is_none().then(|| no_network(WAITS))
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

    async fn complete(&self, batch: &mut Batch, commit: &mut Commit) -> Result<(), Error> {
        self.receipts.store(batch.sent, commit)
    }

    fn finish(&self, _: &mut Batch, _: &mut Commit) {}

    async fn take_over(&self, partitions: Partitions, guard: Commit) -> Result<(), Error> {
        self.receipts.take_over(partitions, guard).await
    }

    fn has_upkeep(&self) -> bool {
        self.next_check_in().is_zero()
    }

    async fn until_upkeep(&self) {
        platform::sleep(self.next_check_in()).await;
    }

    /// Sends a frame without messages, so that a restored receiver is found even if no event follows.
    async fn upkeep(&self, mut commit: Commit) -> Result<(), Error> {
        let floors = self.receipts.new_floors(&commit).await?;
        let answer = self.call(Vec::new(), &floors, CHECK_EVERY).await;
        *self.checked.lock() = Stopwatch::start();
        // A receiver that is down troubles only an outbox that has something to send.
        let Ok(answer) = answer else { return self.receipts.check() };
        self.receipts.note(&answer, &floors)?;
        if !answer.receipts.is_empty() {
            self.receipts.store(self.receipts.held(), &mut commit)?;
            self.context.commit(commit).await?;
        }
        Ok(())
    }
}
