//! The error of the console's routes. It has the JSON shape of the service's other errors, but it includes the cause,
//! which is hidden from ordinary clients.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::Error;

#[derive(Debug, thiserror::Error)]
pub(super) enum ConsoleError {
    #[error(transparent)]
    Failed(#[from] Error),
    /// What a rebuild would lose or repeat.
    #[error("{0}; force the rebuild to agree to that")]
    NeedsForce(String),
    /// What an action was about.
    #[error("not found: {0}")]
    Missing(String),
}

impl From<QueryRejection> for ConsoleError {
    fn from(rejection: QueryRejection) -> Self {
        Error::Invalid(rejection.body_text()).into()
    }
}

impl IntoResponse for ConsoleError {
    fn into_response(self) -> Response {
        let (status, code) = match &self {
            Self::NeedsForce(_) => (StatusCode::PRECONDITION_REQUIRED, "NEEDS_FORCE"),
            Self::Failed(Error::Invalid(_) | Error::InvalidId(_)) => (StatusCode::BAD_REQUEST, "BAD_INPUT"),
            Self::Failed(Error::NotFound) | Self::Missing(_) => (StatusCode::NOT_FOUND, "NOT_FOUND"),
            Self::Failed(Error::TimedOut) => (StatusCode::GATEWAY_TIMEOUT, "TIMED_OUT"),
            Self::Failed(
                Error::Busy
                | Error::Paused(_)
                | Error::Moved
                | Error::ShutDown
                | Error::Unavailable(_)
                | Error::Store(_),
            ) => (StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE"),
            // This is usually a dead letter that was retried and has failed again.
            Self::Failed(_) => (StatusCode::CONFLICT, "FAILED"),
        };
        let errors = json!({ "errors": [{ "message": self.to_string(), "extensions": { "code": code } }] });
        (status, Json(errors)).into_response()
    }
}
