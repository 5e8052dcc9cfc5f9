//! Puts an answer together from what async-graphql has resolved and what the views have written themselves.

use std::collections::HashMap;

use async_graphql::{Response, ServerError, Value};
use axum::http::StatusCode;

use super::text::Text;
use crate::ViewState;
use crate::service::live::rows::state_name;
use crate::service::problem::{Code, Problem};

/// An answer names no more errors than this, which is enough for one in each field at its root.
const MAX_ERRORS: usize = 20;
const MAX_MESSAGE_BYTES: usize = 1_024;

/// The text of each view that an operation has read, by the field's key. It is `None` until the read has succeeded.
pub(super) type ViewTexts = HashMap<Box<str>, Option<Text>>;

pub(in crate::service) enum Answer {
    /// A whole GraphQL response. It may have errors beside its data.
    Data(Text),
    /// The errors of an operation that has no data, and the status for a client that goes by statuses.
    Errors(Vec<ServerError>, StatusCode),
}

impl Answer {
    pub(super) fn of(response: Response, mut views: ViewTexts, states: &[(Box<str>, ViewState)]) -> Self {
        let errors: Vec<_> = response.errors.into_iter().take(MAX_ERRORS).map(with_code).collect();
        let Value::Object(fields) = response.data else {
            return if errors.is_empty() {
                Self::Data(Text::of(&Response::default()))
            } else {
                Self::Errors(errors, StatusCode::BAD_REQUEST)
            };
        };
        let mut text = Text::default();
        text.push(br#"{"data":{"#);
        for (index, (key, value)) in fields.iter().enumerate() {
            text.push(if index == 0 { b"" } else { b"," });
            text.push_json(key);
            text.push(b":");
            match views.remove(key.as_str()).flatten() {
                Some(view) => text.append(view),
                None => text.push_json(value),
            }
        }
        text.push(b"}");
        if !errors.is_empty() {
            text.push(br#","errors":"#);
            text.push_json(&errors);
        }
        text.push(extensions(states).as_bytes());
        text.push(b"}");
        Self::Data(text)
    }

    /// The length of its text, if it has data.
    pub(super) fn len(&self) -> usize {
        if let Self::Data(text) = self { text.len() } else { 0 }
    }

    pub(in crate::service) fn into_text(self) -> Text {
        match self {
            Self::Data(text) => text,
            Self::Errors(errors, _) => Text::of(&Response::from_errors(errors)),
        }
    }
}

impl From<Problem> for Answer {
    fn from(problem: Problem) -> Self {
        let status = problem.status();
        Self::Errors(problem.into_answer().errors, status)
    }
}

/// The part of an answer that names the views which are not current, by their fields' keys. It is empty if there are none.
pub(super) fn extensions(states: &[(Box<str>, ViewState)]) -> String {
    let states: serde_json::Map<_, _> =
        states.iter().map(|(key, state)| (key.to_string(), state_name(*state).into())).collect();
    if states.is_empty() {
        String::new()
    } else {
        format!(r#","extensions":{}"#, serde_json::json!({ "viewStates": states }))
    }
}

/// Gives the code `BAD_QUERY` to an error that has none. Such errors come from async-graphql itself, and are about the
/// document or its variables.
fn with_code(mut error: ServerError) -> ServerError {
    if error.extensions.is_none() {
        error.extensions = Code::BadQuery.because("").into_graphql().extensions;
        error.message = shorten(error.message);
    }
    error
}

/// Cuts the middle out of a long message, which quotes the request. The cause may be at either end.
pub(super) fn shorten(message: String) -> String {
    if message.len() <= MAX_MESSAGE_BYTES {
        return message;
    }
    let [head, tail] = [MAX_MESSAGE_BYTES / 2, message.len() - MAX_MESSAGE_BYTES / 2];
    format!("{} … {}", &message[..message.floor_char_boundary(head)], &message[message.ceil_char_boundary(tail)..])
}
