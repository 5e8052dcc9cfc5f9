//! An open subscription, which turns its session's changes into messages. It keeps nothing of the parsed request.

use std::sync::Arc;

use async_graphql::{PathSegment, Pos, ServerError};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::answer::{Answer, extensions};
use super::cost::header_bytes;
use super::mapping::long;
use super::selection::{Selected, Selection};
use super::{Messages, gaps};
use crate::ViewState;
use crate::service::auth::caller::Caller;
use crate::service::budget::cpu::in_task;
use crate::service::budget::{Account, Reservation, Resource};
use crate::service::live::rows::{Page, Summary};
use crate::service::live::session::Session;
use crate::service::live::window_state::Change;
use crate::service::problem::Problem;

/// The memory of one selected field, and of one range of keys without its bounds.
const PART_BYTES: usize = 512;
/// The request, its plan and the watchers keep about this many copies of the bounds of a range.
const KEY_COPIES: usize = 6;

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
        let status = problem.status();
        Answer::Errors(vec![self.locate(problem.into_graphql())], status)
    }

    /// The message with the selected parts of `value`.
    pub(super) fn value(&self, value: &Value) -> Result<Answer, Problem> {
        Ok(self.message(self.selection.value(value, self.account(), 0)?, ViewState::Current))
    }

    fn message(&self, Selected { text, hidden, gaps }: Selected, state: ViewState) -> Answer {
        let errors =
            gaps::error(&gaps, hidden.as_deref()).map(|error| format!(r#","errors":{}"#, json!([self.locate(error)])));
        let states = Vec::from_iter((state != ViewState::Current).then(|| (self.selection.key.clone(), state)));
        let end = ["}", &errors.unwrap_or_default(), &extensions(&states), "}"].concat();
        Answer::Data(text.between(&format!(r#"{{"data":{{"{}":"#, self.selection.key), &end))
    }

    fn locate(&self, error: async_graphql::Error) -> ServerError {
        let mut error = error.into_server_error(self.position);
        error.path.push(PathSegment::Field(self.selection.key.to_string()));
        error
    }
}

/// A subscription that makes its messages one by one.
pub(super) trait Messenger: Sized + Send + 'static {
    fn outgoing(&self) -> &Outgoing;

    /// The next message, or `None` once the subscription is complete.
    fn next(&mut self) -> impl Future<Output = Result<Option<Answer>, Problem>> + Send;

    /// The messages. An error is the last of them.
    fn messages(self) -> Messages {
        let next = |messenger: Option<Self>| async move {
            let mut messenger = messenger?;
            match messenger.next().await {
                Ok(message) => Some((message?, Some(messenger))),
                Err(problem) => Some((messenger.outgoing().error(problem), None)),
            }
        };
        stream::unfold(Some(self), next).boxed()
    }
}

/// A subscription to a view or a list.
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
        let (parts, bytes) = session.request.weight();
        let outgoing = Outgoing::new(selection, position, &session.watched.caller, parts, KEY_COPIES * bytes, account)?;
        Ok(Self { session, outgoing, sequence: 0 })
    }
}

impl Messenger for Subscription {
    fn outgoing(&self) -> &Outgoing {
        &self.outgoing
    }

    async fn next(&mut self) -> Result<Option<Answer>, Problem> {
        let Some((change, summary)) = self.session.next().await? else { return Ok(None) };
        let (kind, rows, key, cause, gaps) = match change {
            Change::Reset(page) => ("RESET", page.rows, None, None, page.gaps),
            Change::Upsert(row, cause) => ("UPSERT", vec![row.clone()], Some(row.key.clone()), cause, Vec::new()),
            Change::Remove(key, cause) => ("REMOVE", Vec::new(), Some(key), cause, Vec::new()),
            Change::Unshowable(key, cause, gap) => ("REMOVE", Vec::new(), Some(key), cause, vec![gap]),
            Change::Summary => ("SUMMARY", Vec::new(), None, None, Vec::new()),
        };
        self.sequence += 1;
        let (page, cause) =
            (Page { rows, gaps, summary: Summary::clone(&summary), ranges: 0 }, cause.map(|cause| long(cause.get())));
        let mut change = json!({ "sequence": self.sequence, "kind": kind, "key": key, "cause": cause });
        if let (Some(change), Value::Object(summary)) = (change.as_object_mut(), json!(*summary)) {
            change.extend(summary);
        }
        let (selection, account, state) =
            (self.outgoing.selection.clone(), self.outgoing.account().clone(), page.worst_state());
        let writing = account.clone().run(async move {
            let _heavy = selection.prepare_for(&page.rows).await;
            selection.change(&change, &page, &account)
        });
        // This stream is not polled while the client does not read, so the turn is taken by a task of its own.
        Ok(Some(self.outgoing.message(in_task(writing).await?, state)))
    }
}
