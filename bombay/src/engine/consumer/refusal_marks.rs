//! Marks in [`Table::Marks`], each saying that a saga has been told of the refusal of one command of a record.
//!
//! A mark is written when another command of the record fails, so that a retry of the record does not send the refused
//! command again. It is needed for as long as the record may be sent again: until the checkpoint has passed the record
//! and it is no dead letter. So it is deleted in the commit that brings this about.

use super::checkpoint::Checkpoint;
use super::{dead_letter, overtaken};
use crate::bus::stream;
use crate::domain::key_range::KeyRange;
use crate::engine::context::EngineContext;
use crate::store::partition::Partition;
use crate::store::port::{Commit, Table};
use crate::{Error, Position};

pub(crate) const PREFIX: &str = "bounced ";
/// How many marks a sweep reads, and deletes in one commit.
const PAGE: usize = 256;

/// The key of the mark for command `index` of the record at `position`.
pub(crate) fn key(position: Position, index: usize) -> Vec<u8> {
    format!("{PREFIX}{position} {index}").into()
}

/// The position and the index in a [`key`].
pub(crate) fn parse_key(key: &[u8]) -> Option<(Position, usize)> {
    let (position, index) = str::from_utf8(key).ok()?.strip_prefix(PREFIX)?.split_once(' ')?;
    Some((Position::new(position.parse().ok()?), index.parse().ok()?))
}

/// The keys of the marks of the record at `position`. A record has a bounded number of commands, and so of marks.
pub(super) async fn of(context: &EngineContext, position: Position) -> Result<Vec<Vec<u8>>, Error> {
    let range = KeyRange::prefix(format!("{PREFIX}{position} ").as_bytes());
    let marks = context.store.entries(Table::Marks, range, crate::engine::MAX_ITEMS).await?;
    Ok(marks.into_iter().map(|(key, _)| key).collect())
}

/// Deletes the marks that are no longer needed and were left behind: by an earlier release, which deleted none, or by
/// discarding a dead letter of a saga that the bus no longer has.
pub(super) async fn sweep(context: &EngineContext) -> Result<(), Error> {
    let (mut range, mut more) = (KeyRange::prefix(PREFIX.as_bytes()), true);
    while more && !context.is_stopping() {
        let (page, mut commit) = (context.store.scan(Table::Marks, &range, PAGE).await?, Commit::default());
        more = page.more;
        for (key, _) in page.items {
            range.from = KeyRange::after(&key);
            if let Some((position, _)) = parse_key(&key)
                && is_finished(context, position).await?
            {
                commit.delete(Table::Marks, key);
            }
        }
        if !commit.is_empty() {
            context.commit(commit).await?;
        }
    }
    Ok(())
}

/// Whether the saga's record at `position` will never be sent again. Once true this stays true, so any node may ask.
async fn is_finished(context: &EngineContext, position: Position) -> Result<bool, Error> {
    let saga = match context.store.record_at(position).await {
        Err(Error::NotFound) => return Ok(true),
        record => record?.stream,
    };
    let consumer = super::dispatch::consumer_name(stream::parts(&saga)?.owner);
    // These are read in the order in which a record goes through them, so that it cannot slip between two reads.
    let is_passed = Checkpoint::read(&*context.store, &consumer).await?.of(Partition::of(&saga)) >= position;
    let is_overtaken = context.store.get(Table::Marks, &overtaken::key(&consumer, position)).await?.is_some();
    Ok(is_passed
        && !is_overtaken
        && context.store.get(Table::DeadLetters, &dead_letter::key(&consumer, position)).await?.is_none())
}
