//! The mark that a backfill is under way, and the deadlines that wait for its end.
//!
//! A deadline that old history has set may be due at once, while the event that cancels it is yet to be imported. So the
//! timer moves it aside, and the end of the backfill puts it back into the due queue.

use crate::Error;
use crate::domain::key_range::KeyRange;
use crate::engine::context::EngineContext;
use crate::store::port::{Commit, Table};

const UNDER_WAY: &[u8] = b"backfill";
/// Followed by the key that the deadline has in the due queue.
const HELD: &[u8] = b"held ";
/// How many deadlines are put back in one commit.
const PAGE: usize = 1_024;

pub(crate) async fn begin(context: &EngineContext) -> Result<(), Error> {
    let mut commit = Commit::default();
    commit.put(Table::Marks, UNDER_WAY.into(), Vec::new());
    Ok(context.commit(commit).await.map(drop)?)
}

/// If a backfill is under way, keeps the deadline with this key for its end in `commit`, and returns true.
pub(super) async fn hold(context: &EngineContext, deadline: &[u8], commit: &mut Commit) -> Result<bool, Error> {
    let Some(mark) = context.store.get(Table::Marks, UNDER_WAY).await? else { return Ok(false) };
    commit.expect(Table::Marks, UNDER_WAY.into(), Some(mark));
    commit.put(Table::Marks, [HELD, deadline].concat(), Vec::new());
    Ok(true)
}

/// Removes the mark, and puts the held deadlines back, earliest first. A saga ignores those that it has cancelled since.
pub(crate) async fn end(context: &EngineContext) -> Result<(), Error> {
    let mut commit = Commit::default();
    commit.delete(Table::Marks, UNDER_WAY.into());
    let mut range = KeyRange::prefix(HELD);
    while !commit.is_empty() {
        context.commit(std::mem::take(&mut commit)).await?;
        for (key, _) in context.store.entries(Table::Marks, range.clone(), PAGE).await? {
            range.from = KeyRange::after(&key);
            commit.put(Table::Due, key[HELD.len()..].into(), Vec::new());
            commit.delete(Table::Marks, key);
        }
    }
    Ok(())
}
