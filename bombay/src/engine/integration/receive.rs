//! Puts a frame's messages into the log, each in one commit with the mark of how far its key has come.
//!
//! The commit expects the marks that were read, so of two copies that race, on one node or two, one is stored.

use std::collections::BTreeMap;

use super::frame::{Frame, Message};
use super::inbox::Arrived;
use crate::bus::stream::Kind;
use crate::domain::codec;
use crate::engine::context::Core;
use crate::engine::record::Body;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, CommitError, Note, Table};
use crate::{Error, Position};

/// How often a frame is looked at afresh because another got in first.
const ATTEMPTS: usize = 8;

pub(super) struct Received {
    /// Every message is in the log at or before it, or is older than one that is.
    pub(super) position: Position,
    pub(super) partitions: Partitions,
    pub(super) older: Vec<usize>,
}

/// The key in `Table::Marks` of the highest sequence that has come in on a stream.
fn mark(stream: &[u8]) -> Vec<u8> {
    [b"received ", stream].concat()
}

pub(super) async fn receive(core: &Core, frame: &Frame) -> Result<Received, Error> {
    let streams: Vec<_> =
        frame.messages.iter().map(|message| Kind::Inbound.stream(&frame.from, &message.key)).collect();
    let partitions = streams.iter().map(|stream| Partition::of(stream)).collect();
    for _ in 0..ATTEMPTS {
        let (mut commit, mut highest, mut older) = (Commit::default(), BTreeMap::new(), Vec::new());
        for (index, (message, stream)) in frame.messages.iter().zip(&streams).enumerate() {
            let known: u64 = match highest.get(stream) {
                Some(known) => *known,
                None => {
                    let stored = core.store.get(Table::Marks, &mark(stream)).await?;
                    commit.expect(Table::Marks, mark(stream), stored.clone());
                    stored.map_or(Ok(0), |bytes| codec::decode(&bytes))?
                }
            };
            if message.sequence > known {
                commit.notes.push(note(core, message, stream)?);
                commit.put(Table::Marks, mark(stream), codec::encode(&message.sequence)?);
            } else if message.sequence < known {
                older.push(index);
            }
            highest.insert(stream, known.max(message.sequence));
        }
        // The first copy of a repeat may still be on its way to its effect, somewhere before the end of the log.
        let position = match commit.is_empty() {
            true => core.store.refresh().await?,
            false => match core.commit(commit).await {
                Err(CommitError::Conflict) => continue,
                committed => committed?,
            },
        };
        return Ok(Received { position, partitions, older });
    }
    Err(Error::Busy)
}

fn note(core: &Core, message: &Message, stream: &[u8]) -> Result<Note, Error> {
    // Refusing a stamp from the future would hold the producer up for good, so it is only left out.
    let hlc = core.check_stamp(message.hlc).map_or(0, |()| message.hlc);
    let arrived = Arrived { sequence: message.sequence, time: message.time, events: &message.events };
    let name = message.events.first().map_or("", |event| &event.name);
    Body::new(name, codec::encode(&arrived)?, core.stamp(message.lineage(), hlc)).into_note(stream.into())
}
