//! The error of the console's routes. It has the JSON shape of the service's other errors, but it includes the cause,
//! which is hidden from ordinary clients.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::Error;

pub(super) struct ConsoleError(Error);

impl From<Error> for ConsoleError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<QueryRejection> for ConsoleError {
    fn from(rejection: QueryRejection) -> Self {
        Self(Error::Invalid(rejection.body_text()))
    }
}

impl IntoResponse for ConsoleError {
    fn into_response(self) -> Response {
        let (status, code) = match self.0 {
            Error::Invalid(_) | Error::InvalidId(_) => (StatusCode::BAD_REQUEST, "BAD_INPUT"),
            Error::NotFound => (StatusCode::NOT_FOUND, "NOT_FOUND"),
            Error::TimedOut => (StatusCode::GATEWAY_TIMEOUT, "TIMED_OUT"),
            Error::Busy
            | Error::Paused(_)
            | Error::Moved
            | Error::ShutDown
            | Error::Unavailable(_)
            | Error::Store(_) => (StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE"),
            // This is usually a dead letter that was retried and has failed again.
            _ => (StatusCode::CONFLICT, "FAILED"),
        };
        let errors = json!({ "errors": [{ "message": self.0.to_string(), "extensions": { "code": code } }] });
        (status, Json(errors)).into_response()
    }
}
