//! Writes a frame's messages to the log as notes, in one commit with the highest sequence number of each key.
//!
//! The commit expects the numbers that were read before, so if two copies of a frame race, only one is stored.

use std::collections::BTreeMap;

use super::count_restore;
use super::frame::{Frame, Message};
use super::inbox::Arrived;
use crate::bus::stream::StreamKind;
use crate::domain::codec;
use crate::domain::order::Incarnation;
use crate::domain::tenant;
use crate::engine::context::EngineContext;
use crate::engine::context::residence::Home;
use crate::engine::integration::envelope::Trace;
use crate::engine::journal::inbound::{PRODUCED, RECEIVED};
use crate::engine::journal::record::Body;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, CommitError, Note, Table};
use crate::{Error, Position, Timestamp};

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
    produced: Option<Produced>,
}

/// A message's position in the producer's log, its logical clock and its time.
type Produced = (u64, u64, Timestamp);

fn produced(message: &Message) -> Option<Produced> {
    Some((message.position?, message.hlc, message.time))
}

impl Latest {
    /// The key in `Table::Marks` of the sequence.
    fn sequence_key(stream: &[u8]) -> Vec<u8> {
        tenant::about(RECEIVED, stream)
    }

    /// The key in `Table::Marks` of [`Produced`], which is stored with the sequence that it belongs to. A node of an
    /// older release writes only the other mark, and the two then differ.
    fn produced_key(stream: &[u8]) -> Vec<u8> {
        tenant::about(PRODUCED, stream)
    }

    /// Reads the marks, and makes `commit` conflict if they change. `next` is the first message that is to be judged.
    async fn read(context: &EngineContext, stream: &[u8], next: &Message, commit: &mut Commit) -> Result<Self, Error> {
        let stored = context.store.get(Table::Marks, &Self::sequence_key(stream)).await?;
        let sequence = stored.as_deref().map_or(Ok(0), codec::decode)?;
        commit.expect(Table::Marks, Self::sequence_key(stream), stored);
        if next.sequence > sequence || next.position.is_none() {
            return Ok(Self { sequence, produced: None });
        }
        let stored = context.store.get(Table::Marks, &Self::produced_key(stream)).await?;
        let pair: Option<(u64, Produced)> = stored.as_deref().map(codec::decode).transpose()?;
        commit.expect(Table::Marks, Self::produced_key(stream), stored);
        Ok(Self { sequence, produced: pair.filter(|(of, _)| *of == sequence).map(|(_, produced)| produced) })
    }

    /// A producer that has been restored uses sequence numbers again, and positions too unless it knows of the restore.
    /// The logical clock rises within a stream. The time must agree, since history that is imported again is not new.
    fn is_before(self, message: &Message) -> bool {
        let is_later =
            |(position, hlc, time)| message.position > Some(position) || (message.hlc > hlc && message.time > time);
        message.sequence > self.sequence || self.produced.is_some_and(is_later)
    }

    fn store(self, stream: &[u8], commit: &mut Commit) -> Result<(), Error> {
        commit.put(Table::Marks, Self::sequence_key(stream), codec::encode(&self.sequence)?);
        if let Some(produced) = self.produced {
            commit.put(Table::Marks, Self::produced_key(stream), codec::encode(&(self.sequence, produced))?);
        }
        Ok(())
    }
}

/// Takes in the messages of `frame` that have these `indices`, while the store has this `incarnation`.
pub(super) async fn receive(
    Home { context, tenant, .. }: &Home,
    incarnation: Incarnation,
    frame: &Frame,
    indices: &[usize],
) -> Result<Received, Error> {
    let stream = |index: &usize| tenant.key(StreamKind::Inbound.stream(&frame.from, &frame.messages[*index].key));
    let streams: Vec<_> = indices.iter().map(stream).collect();
    let partitions = streams.iter().map(|stream| Partition::of(stream)).collect();
    for _ in (0..ATTEMPTS).take_while(|_| context.incarnation() == incarnation) {
        let (mut known, mut older, mut reused) = (BTreeMap::new(), Vec::new(), Vec::new());
        let mut commit = Commit { incarnation: Some(incarnation), ..Commit::default() };
        for (&index, stream) in indices.iter().zip(&streams) {
            let message = &frame.messages[index];
            let mut latest = match known.get(stream) {
                Some(latest) => *latest,
                None => Latest::read(context, stream, message, &mut commit).await?,
            };
            if latest.is_before(message) {
                commit.notes.push(note(context, message, stream)?);
                reused.extend((message.sequence <= latest.sequence).then_some((message, latest.sequence)));
                latest = Latest { sequence: message.sequence, produced: produced(message) };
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
        reused.into_iter().for_each(|(message, until)| report_lost(&frame.from, message, until));
        return Ok(Received { position, partitions, older });
    }
    Err(Error::Busy)
}

/// Tells the operator that the producer has lost events, up to the sequence `until`, which have taken effect here.
fn report_lost(producer: &str, Message { key, sequence, .. }: &Message, until: u64) {
    let key = key.escape_ascii();
    tracing::error!(producer, %key, from = sequence, until, "the producer has lost events that have taken effect here");
    count_restore("producer", 1);
}

fn note(context: &EngineContext, message: &Message, stream: &[u8]) -> Result<Note, Error> {
    // A logical clock from the far future is ignored. Refusing the message would hold its producer up for good.
    let hlc = context.check_stamp(message.hlc).map_or(0, |()| message.hlc);
    let arrived = Arrived { sequence: message.sequence, time: message.time, events: &message.events };
    let name = message.events.first().map_or("", |event| &event.name);
    Body::new(name, codec::encode(&arrived)?, context.stamp(Trace::continued(message.trace.as_ref()), hlc))
        .with_id_seed(context.store.format())
        .into_note(stream.into(), context.store.format())
}
