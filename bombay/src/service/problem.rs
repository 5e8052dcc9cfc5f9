//! What a client is told when its request fails: a stable code, and a message that is safe to show.

use std::fmt::Display;

use async_graphql::ErrorExtensions;
use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use super::refusal::Shown;
use crate::domain::accumulator::AccumulatorError;
use crate::{CommandError, Error, Refusal};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(super) enum Code {
    Unauthenticated,
    Forbidden,
    BadRequest,
    UnsupportedMediaType,
    BodyTooLarge,
    BodyReadTimeout,
    MultipartMalformed,
    MultipartTooLarge,
    MultipartFileTooLarge,
    MultipartTooManyFiles,
    BadQuery,
    QueryTooDeep,
    QueryTooComplex,
    BadInput,
    IdempotencyKeyReused,
    WindowTooLarge,
    RowNotShown,
    FieldNotShown,
    Rewound,
    ChunksRejected,
    NotFound,
    Forgotten,
    Purged,
    StillNeeded,
    MethodNotAllowed,
    Busy,
    Internal,
    /// The command's target refused it. The refusal has a code of its own.
    #[serde(untagged, serialize_with = "own_code")]
    Refused(Box<Shown>),
}

fn own_code<S: serde::Serializer>(refusal: &Shown, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&refusal.code)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Problem {
    pub(super) code: Code,
    pub(super) message: String,
}

impl Code {
    pub(super) fn because(self, message: impl Display) -> Problem {
        Problem { code: self, message: message.to_string() }
    }
}

impl Problem {
    /// Logs a failure that is not the client's fault, and returns a problem that hides the cause from the client. The
    /// caller does not need to log the failure again.
    pub(super) fn internal(during: &str, error: &(dyn std::error::Error + 'static)) -> Self {
        tracing::error!(during, causes = %Error::of_handler(error), "a request failed");
        Code::Internal.because("internal error")
    }

    /// Passes `error` on to the client if its request was at fault. Any other error is [`internal`](Self::internal).
    pub(super) fn of(during: &str, error: Error) -> Self {
        match error {
            Error::InvalidId(_) | Error::TooLarge(_) | Error::TooDeep | Error::Invalid(_) => {
                Code::BadInput.because(error)
            }
            Error::IdReused(_) => {
                Code::IdempotencyKeyReused.because("this idempotency key was used for a different command")
            }
            Error::Busy => Self::busy("commands under way"),
            Error::Paused(_) => Code::Busy.because("the tenant is being moved; try again later"),
            Error::Forgotten => Code::Forgotten.because(error),
            Error::Purged => Code::Purged.because(error),
            Error::StillNeeded(_) => Code::StillNeeded.because(error),
            Error::Denied(_) => Code::Forbidden.because(error),
            error => Self::internal(during, &error),
        }
    }

    /// Like [`of`](Self::of), for an error that the application's own code has returned.
    pub(super) fn of_application(during: &str, error: Error) -> Self {
        if error == Error::NotFound { Code::NotFound.because(error) } else { Self::of(during, error) }
    }

    pub(super) fn of_command<C, R: Refusal>(during: &str, error: CommandError<C, R>) -> Self {
        match error {
            CommandError::Refused(reason) => Self::of_refusal(Shown::of(&reason)),
            CommandError::NotSent { cause, .. } => Self::of(during, cause),
            CommandError::Unknown { cause, .. } => Self::internal(during, &cause),
        }
    }

    pub(super) fn of_refusal(refusal: Shown) -> Self {
        Self { message: refusal.message.clone(), code: Code::Refused(refusal.into()) }
    }

    pub(super) fn busy(with: &str) -> Self {
        Code::Busy.because(format_args!("the service has too many {with}; try again later"))
    }

    pub(super) fn into_graphql(self) -> async_graphql::Error {
        async_graphql::Error::new(self.message).extend_with(|_, extensions| {
            extensions.set("code", async_graphql::to_value(&self.code).unwrap_or_default());
            let Code::Refused(refusal) = &self.code else { return };
            extensions.set("refused", true);
            if let Some(fields) = &refusal.fields {
                extensions.set("fields", async_graphql::to_value(fields).unwrap_or_default());
            }
            if let Some(part) = &refusal.part {
                extensions.set("command", part.command.as_str());
                extensions.set("index", part.index);
            }
        })
    }

    pub(super) fn into_answer(self) -> async_graphql::Response {
        let mut error = self.into_graphql().into_server_error(async_graphql::Pos::default());
        error.locations.clear();
        async_graphql::Response::from_errors(vec![error])
    }

    pub(super) fn status(&self) -> StatusCode {
        match self.code {
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::UnsupportedMediaType => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Code::BodyTooLarge
            | Code::MultipartTooLarge
            | Code::MultipartFileTooLarge
            | Code::MultipartTooManyFiles => StatusCode::PAYLOAD_TOO_LARGE,
            Code::BodyReadTimeout => StatusCode::REQUEST_TIMEOUT,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Refused(_) | Code::IdempotencyKeyReused | Code::ChunksRejected | Code::StillNeeded => {
                StatusCode::CONFLICT
            }
            Code::Forgotten | Code::Purged => StatusCode::GONE,
            Code::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Code::Busy => StatusCode::SERVICE_UNAVAILABLE,
            Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        }
    }

    /// Gives `response` this problem's status.
    pub(super) fn set_status(&self, response: impl IntoResponse) -> Response {
        let challenge = (self.code == Code::Unauthenticated).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status(), challenge, response).into_response()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        self.set_status(Json(serde_json::json!({ "errors": self.clone().into_answer().errors })))
    }
}

const OWN_ROUTE: &str = "a route of the application's";

/// Lets an application's own route return an [`Error`]. The status is 400, 403, 404 or 409 if the request was at fault.
/// Any other error is logged, and the client gets 500 with no detail.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        Problem::of_application(OWN_ROUTE, self).into_response()
    }
}

/// Lets an application's own route return a [`CommandError`]. A refusal gets the status 409, the refusal's own error
/// code and its fields. Any other failure is answered as an [`Error`] is.
impl<C, R: Refusal> IntoResponse for CommandError<C, R> {
    fn into_response(self) -> Response {
        Problem::of_command(OWN_ROUTE, self).into_response()
    }
}

/// Lets an application's own route return an [`AccumulatorError`]. A chunk or a seal that does not fit gets the status
/// 409 and the code `CHUNKS_REJECTED`. A refusal and a failure are answered as those of a [`CommandError`] are.
impl<R: Refusal> IntoResponse for AccumulatorError<R> {
    fn into_response(self) -> Response {
        match self {
            Self::Refused(reason) => Problem::of_refusal(Shown::of(&reason)).into_response(),
            Self::Failed(error) => error.into_response(),
            rejected => Code::ChunksRejected.because(rejected).into_response(),
        }
    }
}
