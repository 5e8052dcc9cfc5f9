//! What operators have done, newest first.

use serde::{Deserialize, Serialize};

use super::{PAGE_SIZE, Queries, Text};
use crate::engine::journal::action::StoredAction;
use crate::{Error, Timestamp};

/// The fields name the last action of the previous page.
#[derive(Deserialize)]
pub(crate) struct ActionsQuery {
    time: Option<Text<Timestamp>>,
    id: Option<u64>,
}

#[derive(Serialize)]
pub(crate) struct Actions {
    actions: Vec<ActionRow>,
    has_more: bool,
}

#[derive(Serialize)]
struct ActionRow {
    time: Text<Timestamp>,
    id: Text<u64>,
    principal: String,
    database: String,
    action: String,
    subject: String,
    outcome: Option<String>,
    has_failed: bool,
}

impl Queries<'_> {
    pub(crate) async fn actions(&self, ActionsQuery { time, id }: ActionsQuery) -> Result<Actions, Error> {
        let found = self.node.actions(time.map(|time| (time.0, id.unwrap_or(0))), PAGE_SIZE + 1).await?;
        let row = |StoredAction { time, id, principal, database, action, subject, outcome }| {
            let (has_failed, outcome) = (matches!(outcome, Some(Err(_))), outcome.map(|(Ok(text) | Err(text))| text));
            ActionRow { time: Text(time), id: Text(id), principal, database, action, subject, outcome, has_failed }
        };
        Ok(Actions { has_more: found.len() > PAGE_SIZE, actions: found.into_iter().take(PAGE_SIZE).map(row).collect() })
    }
}
