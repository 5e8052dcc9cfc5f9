//! The commands of one aggregate that share a commit. None of them is answered before that commit is durable.

use bombay_runtime::Reply;

use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::Call;
use crate::bus::stream::StreamId;
use crate::domain::order::Incarnation;
use crate::engine::command::side_tables::SideTables;
use crate::engine::journal::idempotency::Answer;
use crate::store::port::{Append, Commit, Table};
use crate::{Error, Position, Version};

/// A batch takes no further command once its events are this large.
pub(crate) const MAX_BYTES: usize = 4 << 20;

pub(super) enum Handled {
    /// The command's id has been seen, and this was its first outcome.
    Repeat(Outcome),
    /// The bodies of the command's events, and the answer to give once they are durable.
    New(Vec<Vec<u8>>, Answer),
}

#[derive(Default)]
pub(super) struct Batch {
    /// The commit so far: the fences, and the commands' idempotency records and answer notes. `take_commit` adds the
    /// events.
    pub(super) commit: Commit,
    pub(super) side_tables: SideTables,
    bodies: Vec<Vec<u8>>,
    bytes: usize,
    waiting: Vec<(Call, Reply<Outcome>, Answer)>,
    /// The stream's version and position before the batch.
    base: (Version, Position),
}

impl Batch {
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES
    }

    pub(super) fn has_idempotency_record(&self, key: &[u8]) -> bool {
        self.commit.writes.iter().any(|cell| cell.table == Table::Claims && cell.key == key)
    }

    pub(super) fn start_from(&mut self, version: Version, position: Position) {
        if self.is_empty() {
            self.base = (version, position);
        }
    }

    /// Adds a new command, and answers any other at once.
    pub(super) fn add(&mut self, call: Call, reply: Reply<Outcome>, handled: Result<Handled, Error>) {
        match handled {
            Ok(Handled::New(bodies, answer)) => {
                self.bytes += bodies.iter().map(Vec::len).sum::<usize>();
                self.bodies.extend(bodies);
                self.waiting.push((call, reply, answer));
            }
            Ok(Handled::Repeat(outcome)) => reply.send(outcome),
            Err(error) => reply.send(Err(error.into())),
        }
    }

    pub(super) fn into_commands(self) -> impl Iterator<Item = (Call, Reply<Outcome>)> {
        self.waiting.into_iter().map(|(call, reply, _)| (call, reply))
    }

    /// Takes the batch's commit, or returns `None` if there is nothing to store. The commit has an append even if there
    /// are no events, so that a refusal which was decided on a stale version conflicts too.
    pub(super) fn take_commit(&mut self, stream: &[u8], incarnation: Incarnation) -> Option<Commit> {
        let mut commit = std::mem::take(&mut self.commit);
        if commit.is_empty() {
            return None;
        }
        commit.incarnation = Some(incarnation);
        std::mem::take(&mut self.side_tables).write_to(&mut commit);
        commit.appends.push(Append {
            stream: stream.to_vec(),
            after: self.base.0,
            bodies: std::mem::take(&mut self.bodies),
        });
        Some(commit)
    }

    pub(super) fn events(&self) -> u64 {
        self.bodies.len() as u64
    }

    /// Answers every command. `before` is the log's position just before the batch's first event.
    pub(super) fn answer(self, stream: &StreamId, before: &Result<Position, Failure>) {
        let (base, base_position) = self.base;
        for (_, reply, answer) in self.waiting {
            reply.send(before.clone().and_then(|before| {
                let position = match answer {
                    Answer::Accepted(version, _) if version > base => {
                        Position::new(before.get() + version.get() - base.get())
                    }
                    _ => base_position,
                };
                answer.into_outcome(stream, position, false)
            }));
        }
    }
}
