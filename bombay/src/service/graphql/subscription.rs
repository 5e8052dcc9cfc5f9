//! An open subscription, which turns its session's changes into messages. It keeps nothing of the parsed request.

use std::sync::Arc;

use async_graphql::{PathSegment, Pos, ServerError};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::answer::Answer;
use super::cost::header_bytes;
use super::mapping::long;
use super::selection::{Selected, Selection};
use super::text::Text;
use super::{Messages, gaps};
use crate::service::auth::caller::Caller;
use crate::service::budget::cpu::in_task;
use crate::service::budget::{Account, Reservation, Resource};
use crate::service::live::session::Session;
use crate::service::live::window_state::Change;
use crate::service::problem::Problem;

/// The memory of one selected field, and of one range of keys without its bounds.
const PART_BYTES: usize = 512;
/// The session, the window, the map of windows and the feed each keep both bounds of a range.
const KEY_COPIES: usize = 4;

/// Writes the messages of one subscription, and holds the memory that is reserved for it.
pub(super) struct Outgoing {
    selection: Arc<Selection>,
    /// Where the field is in the query, for an error's `locations`.
    position: Pos,
    memory: Reservation,
}

impl Outgoing {
    /// The subscription keeps `parts`, such as ranges of keys, and `bytes` more, beside its selection and its `caller`.
    pub(super) fn new(
        selection: Selection,
        position: Pos,
        caller: &Caller,
        parts: usize,
        bytes: usize,
        account: &Arc<Account>,
    ) -> Result<Self, Problem> {
        let bytes = bytes + (parts + selection.size) * PART_BYTES + header_bytes(&caller.credentials.0);
        Ok(Self { selection: Arc::new(selection), position, memory: account.reserve(Resource::Requests, bytes)? })
    }

    pub(super) fn account(&self) -> &Arc<Account> {
        &self.memory.account
    }

    pub(super) fn error(&self, problem: Problem) -> Answer {
        Answer::Errors(vec![self.locate(problem.into_graphql())])
    }

    /// The message with the selected parts of `value`.
    pub(super) fn value(&self, value: &Value) -> Result<Answer, Problem> {
        Ok(self.message(self.selection.value(value, self.account(), 0)?.text, None))
    }

    fn message(&self, text: Text, error: Option<async_graphql::Error>) -> Answer {
        let end = match error {
            Some(error) => format!(r#"}},"errors":{}}}"#, json!([self.locate(error)])),
            None => "}}".into(),
        };
        Answer::Data(text.between(&format!(r#"{{"data":{{"{}":"#, self.selection.key), &end))
    }

    fn locate(&self, error: async_graphql::Error) -> ServerError {
        let mut error = error.into_server_error(self.position);
        error.path.push(PathSegment::Field(self.selection.key.to_string()));
        error
    }
}

/// A subscription to a view.
pub(super) struct Subscription {
    session: Session,
    outgoing: Outgoing,
    sequence: u64,
}

impl Subscription {
    pub(super) fn new(
        session: Session,
        selection: Selection,
        position: Pos,
        account: &Arc<Account>,
    ) -> Result<Self, Problem> {
        let ranges = || session.requested.ranges.iter();
        let keys = ranges().map(|range| KEY_COPIES * (range.from.len() + range.until.as_ref().map_or(0, Vec::len)));
        let outgoing =
            Outgoing::new(selection, position, &session.watched.caller, ranges().count(), keys.sum(), account)?;
        Ok(Self { session, outgoing, sequence: 0 })
    }

    /// The messages. An error is the last of them.
    pub(super) fn messages(self) -> Messages {
        let next = async |subscription: Option<Self>| {
            let mut subscription = subscription?;
            match subscription.next().await {
                Ok(message) => Some((message?, Some(subscription))),
                Err(problem) => Some((subscription.outgoing.error(problem), None)),
            }
        };
        stream::unfold(Some(self), next).boxed()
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
        let (selection, account) = (self.outgoing.selection.clone(), self.outgoing.account().clone());
        let writing = account.clone().run(async move {
            let _heavy = selection.prepare_for(rows.iter()).await;
            selection.change(&change, &rows, &account)
        });
        // This stream is not polled while the client does not read, so the turn is taken by a task of its own.
        let Selected { text, hidden } = in_task(writing).await?;
        Ok(Some(self.outgoing.message(text, gaps::error(gaps.iter(), hidden.as_deref()))))
    }
}
