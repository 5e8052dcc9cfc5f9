//! The instances of workflows, by tenant, name and key.

use serde::{Deserialize, Serialize};

use super::entry::Entity;
use super::{PAGE_SIZE, Queries, cursor_at, key_of_cursor};
use crate::Error;
use crate::bus::stream;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::Tenant;

/// The most instances that are looked at for one page, and for one step of that.
const MAX_SCANNED: usize = 20_000;
const BATCH: usize = 500;

#[derive(Deserialize)]
pub(crate) struct WorkflowsQuery {
    owner: Option<String>,
    status: Option<String>,
    /// The `next` of the previous page.
    cursor: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Workflows {
    instances: Vec<Instance>,
    /// The cursor of the next page. If reading stopped at [`MAX_SCANNED`], this page may be short or empty.
    next: Option<String>,
}

#[derive(Serialize)]
struct Instance {
    entity: Entity,
    status: &'static str,
    outcome: Option<String>,
}

impl Queries<'_> {
    pub(crate) async fn workflows(
        &self,
        WorkflowsQuery { owner, status: wanted, cursor }: WorkflowsQuery,
    ) -> Result<Workflows, Error> {
        let mut from = key_of_cursor(&cursor.unwrap_or_default())?;
        let mut instances = Vec::new();
        for _ in 0..MAX_SCANNED / BATCH {
            let page = self.node.workflows(&from, BATCH).await?;
            for (stream, summary) in &page {
                let (status, is_owned) = (super::timeline::status_of(&summary.state), |owner: &String| {
                    stream::parts(stream).is_ok_and(|it| it.owner == owner)
                });
                if !owner.as_ref().is_none_or(is_owned) || wanted.as_ref().is_some_and(|wanted| wanted != status) {
                    continue;
                } else if instances.len() == PAGE_SIZE {
                    return Ok(Workflows { instances, next: Some(cursor_at(stream)) });
                }
                let outcome = self.outcome_of(&Tenant::of(stream), &summary.state).await;
                instances.extend(self.entity_at(stream).map(|entity| Instance { entity, status, outcome }));
            }
            match page.last() {
                Some((last, _)) if page.len() == BATCH => from = KeyRange::after(last),
                _ => return Ok(Workflows { instances, next: None }),
            }
        }
        Ok(Workflows { instances, next: Some(cursor_at(&from)) })
    }
}
