//! The deadlines and schedules that have yet to fire, soonest first.

use serde::{Deserialize, Serialize};

use super::entry::{Entity, EntityKind};
use super::{PAGE_SIZE, Queries, Text, cursor_at, key_of_cursor};
use crate::bus::stream::{self, StreamKind};
use crate::domain::key::key_text;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::{self, Tenant};
use crate::engine::time::due::{DueEntry, DueTask};
use crate::{Error, Timestamp, Version};

/// The most entries of the due queue that are read for one page. The queue also holds the expiry times of idempotency
/// records, which are not listed and may far outnumber the deadlines.
pub(super) const MAX_SCANNED: usize = 10_000;
const BATCH: usize = 500;

#[derive(Deserialize)]
pub(crate) struct DeadlinesQuery {
    /// The time at which the list starts, in RFC 3339.
    from: Option<String>,
    /// The `next` of the previous page. If it is set, `from` is ignored.
    cursor: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Deadlines {
    pending: Vec<Pending>,
    /// The cursor of the next page. If reading stopped at [`MAX_SCANNED`], there is a cursor even though this page may
    /// be short or empty.
    next: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Pending {
    pub(super) at: Text<Timestamp>,
    pub(super) tenant: Tenant,
    pub(super) name: String,
    /// The saga that set the deadline. This and `set_by` are `None` for a schedule.
    pub(super) saga: Option<Entity>,
    pub(super) set_by: Option<Text<Version>>,
}

impl DeadlinesQuery {
    fn first_key(&self) -> Result<Vec<u8>, Error> {
        match (&self.cursor, &self.from) {
            (Some(cursor), _) => key_of_cursor(cursor),
            (None, Some(from)) => from.parse().map(DueEntry::first_key_at),
            (None, None) => Ok(Vec::new()),
        }
    }
}

impl Queries<'_> {
    pub(crate) async fn deadlines(&self, query: DeadlinesQuery) -> Result<Deadlines, Error> {
        let (mut pending, mut from) = (Vec::new(), query.first_key()?);
        for _ in 0..MAX_SCANNED / BATCH {
            let page = self.node.due(&from, BATCH).await?;
            for key in &page.keys {
                match self.pending(key) {
                    Some(_) if pending.len() == PAGE_SIZE => {
                        return Ok(Deadlines { pending, next: Some(cursor_at(key)) });
                    }
                    found => pending.extend(found),
                }
            }
            match page.keys.last() {
                Some(last) if page.more => from = KeyRange::after(last),
                _ => return Ok(Deadlines { pending, next: None }),
            }
        }
        Ok(Deadlines { pending, next: Some(cursor_at(&from)) })
    }

    fn pending(&self, key: &[u8]) -> Option<Pending> {
        let due = DueEntry::parse(key)?;
        let (tenant, name, saga, set_by) = match due.task {
            DueTask::Deadline { saga, name, set_by } => {
                let stream::Parts { owner, id, .. } = stream::parts(saga).ok()?;
                let id = self.node.owners().id_text(StreamKind::Saga, owner, id);
                let saga = Entity { tenant: Tenant::of(saga), kind: EntityKind::Saga, owner: owner.into(), id };
                (saga.tenant.clone(), name.into(), Some(saga), Some(Text(set_by)))
            }
            DueTask::Schedule(name) => (Tenant::of(name), key_text::<String>(tenant::bare(name)), None, None),
            _ => return None,
        };
        Some(Pending { at: Text(due.at), tenant, name, saga, set_by })
    }
}
