//! Writes a frame's messages to the log as notes, in one commit with the highest sequence number of each key.
//!
//! The commit expects the numbers that were read before, so if two copies of a frame race, only one is stored.

use std::collections::BTreeMap;

use super::frame::{Frame, Message};
use super::inbox::Arrived;
use crate::bus::stream::StreamKind;
use crate::domain::codec;
use crate::domain::tenant::{self, Tenant};
use crate::engine::context::EngineContext;
use crate::engine::journal::inbound::{PRODUCED, RECEIVED};
use crate::engine::journal::record::Body;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, CommitError, Note, Table};
use crate::{Error, Position};

/// How often a frame is tried again after its commit has conflicted with another frame's.
const ATTEMPTS: usize = 8;

pub(super) struct Received {
    /// Once the inbox has reached this position, it has handled every message of the frame that was not ignored.
    pub(super) position: Position,
    pub(super) partitions: Partitions,
    /// The indices of the messages that were ignored, because a later message with the same key had already come.
    pub(super) older: Vec<usize>,
}

/// The last message that has been taken in on one stream.
#[derive(Clone, Copy)]
struct Latest {
    sequence: u64,
    /// Its position in the producer's log, if that is known.
    position: Option<u64>,
}

impl Latest {
    /// The key in `Table::Marks` of the sequence.
    fn sequence_key(stream: &[u8]) -> Vec<u8> {
        tenant::about(RECEIVED, stream)
    }

    /// The key in `Table::Marks` of the position, which is stored with the sequence that it belongs to. A node of an
    /// older release writes only the other mark, and the two then differ.
    fn position_key(stream: &[u8]) -> Vec<u8> {
        tenant::about(PRODUCED, stream)
    }

    /// Reads the marks, and makes `commit` conflict if they change. `next` is the first message that is to be judged.
    async fn read(context: &EngineContext, stream: &[u8], next: &Message, commit: &mut Commit) -> Result<Self, Error> {
        let stored = context.store.get(Table::Marks, &Self::sequence_key(stream)).await?;
        let sequence = stored.as_deref().map_or(Ok(0), codec::decode)?;
        commit.expect(Table::Marks, Self::sequence_key(stream), stored);
        if next.sequence > sequence || next.position.is_none() {
            return Ok(Self { sequence, position: None });
        }
        let stored = context.store.get(Table::Marks, &Self::position_key(stream)).await?;
        let pair: Option<(u64, u64)> = stored.as_deref().map(codec::decode).transpose()?;
        commit.expect(Table::Marks, Self::position_key(stream), stored);
        Ok(Self { sequence, position: pair.filter(|(of, _)| *of == sequence).map(|(_, position)| position) })
    }

    fn is_before(self, message: &Message) -> bool {
        message.sequence > self.sequence || self.position.is_some_and(|known| message.position > Some(known))
    }

    fn store(self, stream: &[u8], commit: &mut Commit) -> Result<(), Error> {
        commit.put(Table::Marks, Self::sequence_key(stream), codec::encode(&self.sequence)?);
        if let Some(position) = self.position {
            commit.put(Table::Marks, Self::position_key(stream), codec::encode(&(self.sequence, position))?);
        }
        Ok(())
    }
}

/// Takes in the messages of `frame` that have these `indices`, in `tenant`.
pub(super) async fn receive(
    context: &EngineContext,
    tenant: &Tenant,
    frame: &Frame,
    indices: &[usize],
) -> Result<Received, Error> {
    let stream = |index: &usize| tenant.key(StreamKind::Inbound.stream(&frame.from, &frame.messages[*index].key));
    let streams: Vec<_> = indices.iter().map(stream).collect();
    let partitions = streams.iter().map(|stream| Partition::of(stream)).collect();
    for _ in 0..ATTEMPTS {
        let (incarnation, mut known, mut older) = (context.incarnation(), BTreeMap::new(), Vec::new());
        let mut commit = Commit { incarnation: Some(incarnation), ..Commit::default() };
        for (&index, stream) in indices.iter().zip(&streams) {
            let message = &frame.messages[index];
            let mut latest = match known.get(stream) {
                Some(latest) => *latest,
                None => Latest::read(context, stream, message, &mut commit).await?,
            };
            if latest.is_before(message) {
                commit.notes.push(note(context, message, stream)?);
                latest = Latest { sequence: message.sequence, position: message.position };
                latest.store(stream, &mut commit)?;
            } else if message.sequence < latest.sequence {
                older.push(index);
            }
            known.insert(stream, latest);
        }
        // A frame that holds only repeats stores nothing. The first copies of its messages may not have been handled
        // yet, and could be anywhere in the log, so the inbox must reach the end of the log.
        let position = match commit.is_empty() {
            true => {
                context.confirm(incarnation).await?;
                context.store.refresh().await?
            }
            false => match context.commit(commit).await {
                Err(CommitError::Conflict) => continue,
                committed => committed?,
            },
        };
        return Ok(Received { position, partitions, older });
    }
    Err(Error::Busy)
}

fn note(context: &EngineContext, message: &Message, stream: &[u8]) -> Result<Note, Error> {
    // A logical clock from the far future is ignored. Refusing the message would hold its producer up for good.
    let hlc = context.check_stamp(message.hlc).map_or(0, |()| message.hlc);
    let arrived = Arrived { sequence: message.sequence, time: message.time, events: &message.events };
    let name = message.events.first().map_or("", |event| &event.name);
    Body::new(name, codec::encode(&arrived)?, context.stamp(message.lineage(), hlc))
        .with_id_seed(context.store.format())
        .into_note(stream.into(), context.store.format())
}
