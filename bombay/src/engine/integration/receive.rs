//! Writes a frame's messages to the log as notes, in one commit with the highest sequence number of each key.
//!
//! The commit expects the numbers that were read before, so if two copies of a frame race, only one is stored.

use std::collections::BTreeMap;

use super::frame::{Frame, Message};
use super::inbox::Arrived;
use crate::bus::stream::StreamKind;
use crate::domain::codec;
use crate::engine::context::EngineContext;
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

/// The key in `Table::Marks` of the highest sequence that has come in on a stream.
fn mark(stream: &[u8]) -> Vec<u8> {
    [b"received ", stream].concat()
}

pub(super) async fn receive(context: &EngineContext, frame: &Frame) -> Result<Received, Error> {
    let streams: Vec<_> =
        frame.messages.iter().map(|message| StreamKind::Inbound.stream(&frame.from, &message.key)).collect();
    let partitions = streams.iter().map(|stream| Partition::of(stream)).collect();
    for _ in 0..ATTEMPTS {
        let (mut commit, mut highest, mut older) = (Commit::default(), BTreeMap::new(), Vec::new());
        for (index, (message, stream)) in frame.messages.iter().zip(&streams).enumerate() {
            let known: u64 = match highest.get(stream) {
                Some(known) => *known,
                None => {
                    let stored = context.store.get(Table::Marks, &mark(stream)).await?;
                    commit.expect(Table::Marks, mark(stream), stored.clone());
                    stored.map_or(Ok(0), |bytes| codec::decode(&bytes))?
                }
            };
            if message.sequence > known {
                commit.notes.push(note(context, message, stream)?);
                commit.put(Table::Marks, mark(stream), codec::encode(&message.sequence)?);
            } else if message.sequence < known {
                older.push(index);
            }
            highest.insert(stream, known.max(message.sequence));
        }
        // A frame that holds only repeats stores nothing. The first copies of its messages may not have been handled
        // yet, and could be anywhere in the log, so the inbox must reach the end of the log.
        let position = match commit.is_empty() {
            true => context.store.refresh().await?,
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
    Body::new(name, codec::encode(&arrived)?, context.stamp(message.lineage(), hlc)).into_note(stream.into())
}
