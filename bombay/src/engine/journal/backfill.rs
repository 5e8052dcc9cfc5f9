//! The mark that a tenant's backfill is under way, and the deadlines that wait for its end.
//!
//! A deadline that old history has set may be due at once, while the event that cancels it is yet to be imported. So the
//! timer moves it aside, and the end of the backfill puts it back into the due queue.

use crate::Error;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::Tenant;
use crate::engine::context::EngineContext;
use crate::store::port::{Commit, Table};

pub(crate) const UNDER_WAY: &[u8] = b"backfill";
/// Followed by the key that the deadline has in the due queue.
pub(crate) const HELD: &[u8] = b"held ";
/// How many deadlines are put back in one commit.
const PAGE: usize = 1_024;

pub(crate) async fn begin(context: &EngineContext, tenant: &Tenant) -> Result<(), Error> {
    let mut commit = Commit::default();
    commit.put(Table::Marks, tenant.key(UNDER_WAY.into()), Vec::new());
    Ok(context.commit(commit).await.map(drop)?)
}

/// If a backfill is under way, keeps the deadline with this key for its end in `commit`, and returns true.
pub(super) async fn hold(
    context: &EngineContext,
    tenant: &Tenant,
    deadline: &[u8],
    commit: &mut Commit,
) -> Result<bool, Error> {
    let under_way = tenant.key(UNDER_WAY.into());
    let Some(mark) = context.store.get(Table::Marks, &under_way).await? else { return Ok(false) };
    commit.expect(Table::Marks, under_way, Some(mark));
    commit.put(Table::Marks, tenant.key([HELD, deadline].concat()), Vec::new());
    Ok(true)
}

/// Removes the mark, and puts the held deadlines back, earliest first. A saga ignores those that it has cancelled since.
pub(crate) async fn end(context: &EngineContext, tenant: &Tenant) -> Result<(), Error> {
    let mut commit = Commit::default();
    commit.delete(Table::Marks, tenant.key(UNDER_WAY.into()));
    let held = tenant.key(HELD.into());
    let mut range = KeyRange::prefix(&held);
    while !commit.is_empty() {
        context.commit(std::mem::take(&mut commit)).await?;
        for (key, _) in context.store.entries(Table::Marks, range.clone(), PAGE).await? {
            range.from = KeyRange::after(&key);
            commit.put(Table::Due, key[held.len()..].into(), Vec::new());
            commit.delete(Table::Marks, key);
        }
    }
    Ok(())
}
