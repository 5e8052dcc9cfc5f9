//! Authentication and authorization: who makes a request, and which scopes they have.

pub(super) mod caller;
mod claims;
pub(super) mod jwt;
pub(super) mod key;
pub(super) mod principal;
#[cfg(feature = "oidc")]
mod provider;
pub(super) mod scope;
mod verified;
pub(super) mod watched;

use std::fmt;
use std::time::Duration;

use axum::http::{HeaderMap, header};

use self::principal::Principal;
use crate::{BoxError, Error};

/// Turns a request's credentials into a [`Principal`]. [`Jwt`](super::Jwt) is the built-in implementation.
///
/// The authenticator runs before any of a request's body is read, and again from time to time for each open
/// subscription.
///
/// ```
/// use bombay::service::{AuthError, Authenticator, Credentials, Principal};
///
/// /// Trusts the proxy in front of the service, which must be the only way to reach it.
/// struct Proxy;
///
/// impl Authenticator for Proxy {
///     async fn authenticate(&self, credentials: &Credentials) -> Result<Principal, AuthError> {
///         let user = credentials.header("x-forwarded-user").ok_or(AuthError::Rejected("no user".into()))?;
///         Ok(Principal::new(user))
///     }
/// }
/// ```
pub trait Authenticator: Send + Sync + 'static {
    /// Checks the credentials, and returns the principal that they currently identify.
    fn authenticate(&self, credentials: &Credentials) -> impl Future<Output = Result<Principal, AuthError>> + Send;

    /// Makes a bearer token for `principal`. The service's `token` subcommand and tests use this. By default it fails.
    fn sign(&self, principal: &Principal, valid_for: Duration) -> Result<String, Error> {
        let _ = (principal, valid_for);
        Err(Error::Invalid("this service does not make its own tokens".into()))
    }

    /// Checks the authenticator's configuration, once, before the service starts. An error prevents the start.
    fn check(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// Why an [`Authenticator`] returned no principal. `?` turns any error into [`AuthError::Failed`].
///
/// See [`Authenticator`] for an example.
#[derive(Debug)]
#[non_exhaustive]
pub enum AuthError {
    /// The credentials are missing or not valid. The client gets 401 and this text.
    Rejected(String),
    /// The credentials could not be checked. The client gets 500, and the error is logged.
    Failed(BoxError),
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for AuthError {
    fn from(error: E) -> Self {
        Self::Failed(Box::new(error))
    }
}

/// The headers of a request, as an [`Authenticator`] sees them. A WebSocket client may instead send `authorization` in
/// the payload of its `connection_init` message, and it then appears here as a header.
///
/// See [`Authenticator`] for an example.
#[derive(Clone)]
pub struct Credentials(pub(super) HeaderMap);

impl Credentials {
    /// The token in `Authorization: Bearer …`.
    pub fn bearer(&self) -> Option<&str> {
        let (scheme, token) = self.header(header::AUTHORIZATION.as_str())?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    }

    /// The first header with this name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.to_str().ok()
    }
}

// `Debug` is not derived, so that the headers, which hold secrets, stay out of logs.
impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}
