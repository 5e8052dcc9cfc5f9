//! An open subscription, which turns its session's changes into messages. It keeps nothing of the parsed request.

use std::sync::Arc;

use async_graphql::{PathSegment, Pos, ServerError};
use futures_util::{Stream, stream};
use serde_json::json;

use super::answer::Answer;
use super::cost::header_bytes;
use super::gaps;
use super::mapping::long;
use super::selection::{Selected, Selection};
use crate::service::budget::cpu::in_task;
use crate::service::budget::{Account, Reservation, Resource};
use crate::service::live::session::Session;
use crate::service::live::window_state::Change;
use crate::service::problem::Problem;

/// The memory of one selected field, and of one range of keys without its bounds.
const PART_BYTES: usize = 512;
/// The session, the window, the map of windows and the feed each keep both bounds of a range.
const KEY_COPIES: usize = 4;

pub(super) struct Subscription {
    session: Session,
    selection: Arc<Selection>,
    /// Where the field is in the query, for an error's `locations`.
    position: Pos,
    sequence: u64,
    memory: Reservation,
}

impl Subscription {
    pub(super) fn new(
        session: Session,
        selection: Selection,
        position: Pos,
        account: &Arc<Account>,
    ) -> Result<Self, Problem> {
        let ranges = session.requested.ranges.iter();
        let keys =
            ranges.map(|range| PART_BYTES + KEY_COPIES * (range.from.len() + range.until.as_ref().map_or(0, Vec::len)));
        let bytes =
            keys.sum::<usize>() + selection.size * PART_BYTES + header_bytes(&session.watched.caller.credentials.0);
        let memory = account.reserve(Resource::Requests, bytes)?;
        Ok(Self { session, selection: Arc::new(selection), position, sequence: 0, memory })
    }

    /// The messages. An error is the last of them.
    pub(super) fn messages(self) -> impl Stream<Item = Answer> + Send {
        stream::unfold(Some(self), async |subscription| {
            let mut subscription = subscription?;
            match subscription.next().await {
                Ok(message) => Some((message?, Some(subscription))),
                Err(problem) => Some((Answer::Errors(vec![subscription.locate(problem.into_graphql())]), None)),
            }
        })
    }

    fn locate(&self, error: async_graphql::Error) -> ServerError {
        let mut error = error.into_server_error(self.position);
        error.path.push(PathSegment::Field(self.selection.key.to_string()));
        error
    }

    async fn next(&mut self) -> Result<Option<Answer>, Problem> {
        let (kind, rows, key, cause, gaps) = match self.session.next().await? {
            None => return Ok(None),
            Some(Change::Reset(rows, gaps)) => ("RESET", rows, None, None, gaps),
            Some(Change::Upsert(row, cause)) => ("UPSERT", vec![row.clone()], Some(row.key.clone()), cause, Vec::new()),
            Some(Change::Remove(key, cause)) => ("REMOVE", Vec::new(), Some(key), cause, Vec::new()),
            Some(Change::Unshowable(key, cause, gap)) => ("REMOVE", Vec::new(), Some(key), cause, vec![gap]),
        };
        self.sequence += 1;
        let cause = cause.map(|cause| long(cause.get()));
        let change = json!({ "sequence": self.sequence, "kind": kind, "key": key, "cause": cause });
        let (selection, account) = (self.selection.clone(), self.memory.account.clone());
        let writing = account.clone().run(async move {
            let _heavy = selection.prepare_for(rows.iter()).await;
            selection.change(&change, &rows, &account)
        });
        // This stream is not polled while the client does not read, so the turn is taken by a task of its own.
        let Selected { text, hidden } = in_task(writing).await?;
        let end = match gaps::error(gaps.iter(), hidden.as_deref()) {
            Some(error) => format!(r#"}},"errors":{}}}"#, json!([self.locate(error)])),
            None => "}}".into(),
        };
        Ok(Some(Answer::Data(text.between(&format!(r#"{{"data":{{"{}":"#, self.selection.key), &end))))
    }
}
