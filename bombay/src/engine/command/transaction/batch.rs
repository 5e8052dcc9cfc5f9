//! The transactions that share a commit. Each is decided on the states that those before it have left.

use std::collections::BTreeMap;

use super::borrow::{Borrowed, Participants};
use crate::bus::answer::{Failure, Outcome, StoredRefusal};
use crate::bus::call::Call;
use crate::bus::stream::StreamId;
use crate::bus::transaction::failure_of_whole;
use crate::domain::order::Incarnation;
use crate::engine::command::aggregate::{Applied, MAX_BATCH_BYTES};
use crate::engine::command::side_tables::SideTables;
use crate::engine::context::EngineContext;
use crate::engine::journal::idempotency::{Answer, IdempotencyRecord, Retention};
use crate::store::port::{Append, Commit};
use crate::{Error, Metadata, Position, Reason, Receipt, Version};

pub(super) struct Batch<'a> {
    context: &'a EngineContext,
    participants: Participants,
    /// It has one append for each command with events, so the events of a transaction stand together in the log.
    commit: Commit,
    side_tables: SideTables,
    /// For each stream with events in the commit, how many of the commit's events there are up to its last.
    last_events: BTreeMap<StreamId, u64>,
    events: u64,
    bytes: usize,
}

/// The answer to give once the batch is durable.
pub(super) enum Decided {
    Accepted(Vec<(Version, u32, LastEvent)>),
    Refused(Reason<StoredRefusal>),
}

/// Where an aggregate's last event is, just after a command.
#[derive(Clone, Copy)]
pub(super) enum LastEvent {
    Stored(Position),
    /// It is the commit's event with this number, from 1.
    InBatch(u64),
}

impl Decided {
    /// `before` is the log's position just before the batch's first event.
    pub(super) fn into_outcome(self, call: &Call, before: Position) -> Outcome {
        let answers = match self {
            Self::Accepted(answers) => answers,
            Self::Refused(reason) => return Err(Failure::Refused(reason)),
        };
        let receipt = |(part, (version, events, last)): (&Call, _)| {
            let position = match last {
                LastEvent::Stored(position) => position,
                LastEvent::InBatch(number) => Position::new(before.get() + number),
            };
            Receipt { version, position, events, ..Receipt::without_events(part.stream()) }
        };
        Ok(Receipt {
            parts: call.parts().iter().zip(answers).map(receipt).collect(),
            ..Receipt::without_events(call.stream())
        })
    }
}

impl<'a> Batch<'a> {
    pub(super) fn new(context: &'a EngineContext, incarnation: Incarnation, participants: Participants) -> Self {
        let commit = Commit { incarnation: Some(incarnation), ..Commit::default() };
        let (side_tables, last_events, events, bytes) = Default::default();
        Self { context, participants, commit, side_tables, last_events, events, bytes }
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes >= MAX_BATCH_BYTES
    }

    /// Decides on the transaction `call`, and adds it to the commit. After an error the batch is as it was.
    pub(super) async fn add(&mut self, call: &Call) -> Result<Decided, Error> {
        for part in call.parts() {
            if !self.participants.get(part)?.participant.is_loaded() {
                Box::pin(self.restore(part)).await?;
            }
        }
        let mut applied = Vec::with_capacity(call.parts().len());
        let failure = match self.run(call, &mut applied).await {
            Ok(side_tables) => {
                let answers = applied.iter().map(|applied| (applied.version, applied.bodies.len() as u32)).collect();
                let has_events = applied.iter().any(|applied| !applied.bodies.is_empty());
                let retention = if has_events { Retention::Forever } else { Retention::Limited };
                match self.record(call, Answer::Committed(answers), retention) {
                    Ok(()) => return self.accept(call, applied, side_tables),
                    Err(error) => error.into(),
                }
            }
            Err((index, failure)) => {
                let part = &call.parts()[index];
                failure_of_whole(part, self.context.keyring.seal_refusal(part, failure).await)
            }
        };
        for (part, _) in call.parts().iter().zip(&applied).filter(|(_, applied)| !applied.bodies.is_empty()) {
            self.participants.get(part)?.participant.unload();
        }
        match failure {
            Failure::Refused(reason) => {
                self.record(call, Answer::Refused(reason.clone()), Retention::Limited)?;
                Ok(Decided::Refused(reason))
            }
            Failure::NotSent(error) | Failure::Unknown(error) => Err(error),
        }
    }

    /// Loads a state that a refused transaction has spoiled, and applies the batch's events to it again.
    async fn restore(&mut self, part: &Call) -> Result<(), Error> {
        let Borrowed { participant, stored, .. } = self.participants.get(part)?;
        let mut restored =
            participant.load().await.and_then(|now| (now.0 == stored.0).then_some(()).ok_or(Error::Conflict));
        for append in self.commit.appends.iter().filter(|append| append.stream[..] == part.stream()[..]) {
            restored = restored.and_then(|()| append.bodies.iter().try_for_each(|body| participant.replay(body)));
        }
        restored.inspect_err(|_| participant.unload())
    }

    /// Runs the commands of `call`, and adds to `applied` those whose events have changed a state. A failure has the
    /// index of its command.
    ///
    /// Events are applied as late as possible, since most refusals come from handlers, and then nothing need be undone.
    async fn run(&mut self, call: &Call, applied: &mut Vec<Applied>) -> Result<SideTables, (usize, Failure)> {
        let (parts, mut time) = (call.parts(), None);
        for (index, part) in parts.iter().enumerate() {
            if parts[applied.len()..index].iter().any(|earlier| earlier.stream() == part.stream()) {
                self.apply(&parts[..index], applied)?;
            }
            let metadata = self.context.stamp_call(part);
            let metadata = Metadata { time: *time.get_or_insert(metadata.time), ..metadata };
            self.decide(part, metadata).await.map_err(|failure| (index, failure))?;
        }
        self.apply(parts, applied)?;
        if parts.iter().zip(&*applied).all(|(part, applied)| SideTables::are_untouched_by(part, applied)) {
            return Ok(SideTables::default());
        }
        Box::pin(self.side_tables.after(self.context, parts, applied)).await
    }

    async fn decide(&mut self, part: &Call, metadata: Metadata) -> Result<(), Failure> {
        let participant = &mut self.participants.get(part)?.participant;
        let keys = self.context.keyring.fetch(&part.envelope().tenant, &participant.key_ids(part)).await?;
        if participant.decide(part, metadata, keys)? {
            participant.seal(part).await?;
        }
        Ok(())
    }

    /// Applies the events of those of `parts` that are not in `applied` yet.
    fn apply(&mut self, parts: &[Call], applied: &mut Vec<Applied>) -> Result<(), (usize, Failure)> {
        for (index, part) in parts.iter().enumerate().skip(applied.len()) {
            let borrowed = self.participants.get(part).map_err(Failure::from);
            applied.push(borrowed.and_then(|it| it.participant.apply(part)).map_err(|failure| (index, failure))?);
        }
        Ok(())
    }

    fn record(&mut self, call: &Call, answer: Answer, retention: Retention) -> Result<(), Error> {
        IdempotencyRecord::of(call).store(self.context, call, answer, retention, &mut self.commit)
    }

    fn accept(&mut self, call: &Call, applied: Vec<Applied>, side_tables: SideTables) -> Result<Decided, Error> {
        self.side_tables.merge(side_tables);
        let mut answers = Vec::with_capacity(applied.len());
        for (part, Applied { bodies, version, .. }) in call.parts().iter().zip(applied) {
            let (stream, events) = (part.stream(), bodies.len() as u64);
            if events > 0 {
                self.events += events;
                self.bytes += bodies.iter().map(Vec::len).sum::<usize>();
                self.last_events.insert(stream.clone(), self.events);
                self.commit.appends.push(Append {
                    stream: stream.to_vec(),
                    after: Version::new(version.get() - events),
                    bodies,
                });
            }
            let stored = LastEvent::Stored(self.participants.get(part)?.stored.1);
            let last = self.last_events.get(stream).map_or(stored, |number| LastEvent::InBatch(*number));
            answers.push((version, events as u32, last));
        }
        Ok(Decided::Accepted(answers))
    }

    /// Commits the batch and gives its aggregates back. Returns the log's position just before its first event.
    pub(super) async fn commit(self) -> Result<Position, Failure> {
        let Self { context, mut participants, mut commit, side_tables, last_events, events, .. } = self;
        if commit.is_empty() {
            return Ok(Position::ZERO);
        }
        side_tables.write_to(&mut commit);
        for (stream, borrowed) in &participants.by_stream {
            let Ok(Borrowed { fence, stored, .. }) = borrowed else { continue };
            commit.fences.extend(fence.filter(|fence| !commit.fences.contains(fence)));
            // An aggregate that was only read must not have changed either.
            if !last_events.contains_key(stream) {
                commit.appends.push(Append { stream: stream.to_vec(), after: stored.0, bodies: Vec::new() });
            }
        }
        // The notes that answer calls stand after the events.
        let records = events + commit.notes.len() as u64;
        let before = context.commit(commit).await.map(|last| Position::new(last.get() - records));
        for (stream, borrowed) in &mut participants.by_stream {
            match (borrowed, &before, last_events.get(stream)) {
                (Ok(it), Ok(before), Some(number)) => it.participant.committed(Position::new(before.get() + number)),
                (Ok(it), Err(_), _) => it.participant.mark_behind(),
                _ => {}
            }
        }
        Ok(before?)
    }
}

impl Participants {
    fn get(&mut self, part: &Call) -> Result<&mut Borrowed, Error> {
        self.by_stream.get_mut(part.stream()).ok_or(Error::NotFound)?.as_mut().map_err(|error| error.clone())
    }
}
