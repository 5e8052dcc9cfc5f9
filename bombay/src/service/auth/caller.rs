//! Authenticates the caller of a request, and does so again for as long as a subscription of theirs is open.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bombay_runtime::platform::{BoxFuture, catch_panic_async};
use tokio::time::timeout;

use super::principal::Principal;
use super::{AuthError, Authenticator, Credentials};
use crate::domain::codec;
use crate::domain::key::{bytes_of, check_id};
use crate::domain::tenant::Tenant;
use crate::engine::time::clock::Clock;
use crate::service::budget::Budget;
use crate::service::live::feed::Feeds;
use crate::service::live::locations::Locations;
use crate::service::problem::{Code, Problem};
use crate::{Error, Key, Projection};

pub(super) const DURING: &str = "authentication";
/// Authentication fails if it takes longer than this, including the reads of the principal's rights.
const AUTH_TIMEOUT: Duration = Duration::from_secs(10);

/// [`Authenticator`] in a form that can be boxed, so that a service's type does not depend on its authenticator.
pub(in crate::service) trait DynAuthenticator: Send + Sync {
    fn dyn_authenticate<'a>(&'a self, credentials: &'a Credentials) -> BoxFuture<'a, Result<Principal, AuthError>>;

    fn dyn_check(&self) -> Result<(), Error>;

    fn dyn_sign(&self, principal: &Principal, valid_for: Duration) -> Result<String, Error>;
}

impl<A: Authenticator> DynAuthenticator for A {
    fn dyn_authenticate<'a>(&'a self, credentials: &'a Credentials) -> BoxFuture<'a, Result<Principal, AuthError>> {
        Box::pin(self.authenticate(credentials))
    }

    fn dyn_check(&self) -> Result<(), Error> {
        self.check()
    }

    fn dyn_sign(&self, principal: &Principal, valid_for: Duration) -> Result<String, Error> {
        self.sign(principal, valid_for)
    }
}

/// Parses a principal's id as a projection's key, and returns the key's bytes and its canonical text.
type ParseKey = fn(&str) -> Option<(Vec<u8>, String)>;
type Amend = Box<dyn Fn(Principal, Option<&[u8]>) -> Result<Principal, Error> + Send + Sync>;

/// Finds the name of a principal's tenant.
pub(in crate::service) type TenantOf = Box<dyn Fn(&Principal) -> Option<&str> + Send + Sync>;

/// What one call of `Service::rights` sets up: a projection with a row for each principal, and the function that uses
/// the row to change the principal's scopes or facts.
pub(in crate::service) struct Rights {
    pub(super) feeds: Arc<Feeds>,
    pub(super) key: ParseKey,
    amend: Amend,
}

impl Rights {
    pub(in crate::service) fn new<P: Projection>(
        feeds: Arc<Feeds>,
        amend: impl Fn(Principal, Option<P>) -> Principal + Send + Sync + 'static,
    ) -> Self {
        Self {
            feeds,
            key: |id| P::Key::parse(id).map(|key| (bytes_of(&key), key.text())),
            amend: Box::new(move |principal, row| Ok(amend(principal, row.map(codec::decode).transpose()?))),
        }
    }
}

/// The principal's rights have gone with its tenant. It is refused as any other request for that tenant is.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct TenantDeleted(Error);

/// The rights cannot be read now, as when their mirror has not converged.
#[derive(Debug, thiserror::Error)]
#[error("the rights cannot be read yet; try again later")]
struct RightsUnavailable;

/// All that a service needs to turn credentials into a [`Caller`].
pub(in crate::service) struct AuthState {
    pub(in crate::service) authenticator: Box<dyn DynAuthenticator>,
    /// It is `None` in a service without tenants.
    pub(in crate::service) tenant_of: Option<TenantOf>,
    pub(in crate::service) locations: Arc<Locations>,
    pub(in crate::service) rights: Vec<Rights>,
    pub(in crate::service) budget: Arc<Budget>,
    pub(in crate::service) reauthenticate_every: Duration,
}

/// A request's credentials, and the principal that they stood for when they were last checked.
#[derive(Clone)]
pub(in crate::service) struct Caller {
    pub(in crate::service) credentials: Credentials,
    pub(in crate::service) principal: Principal,
    /// The principal's id as the authenticator returned it, before any [`Rights`] changed the principal. It is the key
    /// of the principal's row in the projection of each [`Rights`].
    pub(super) subject: Arc<str>,
}

impl AuthState {
    pub(in crate::service) async fn authenticate(&self, credentials: Credentials) -> Result<Caller, Problem> {
        match timeout(AUTH_TIMEOUT, catch_panic_async(self.load(credentials))).await {
            Ok(Ok(Ok(caller))) => Ok(caller),
            Ok(Ok(Err(AuthError::Rejected(why)))) => Err(Code::Unauthenticated.because(why)),
            Ok(Ok(Err(AuthError::Failed(cause)))) if cause.is::<TenantDeleted>() => Err(Code::Forbidden.because(cause)),
            Ok(Ok(Err(AuthError::Failed(cause)))) if cause.is::<RightsUnavailable>() => Err(Code::Busy.because(cause)),
            Ok(Ok(Err(AuthError::Failed(cause)))) => Err(Problem::internal(DURING, &*cause)),
            Ok(Err(panic)) => Err(Problem::internal(DURING, &panic)),
            Err(elapsed) => Err(Problem::internal(DURING, &elapsed)),
        }
    }

    /// Whether the projection with this consumer's name decides on rights.
    pub(in crate::service) fn has_rights_in(&self, consumer: &str) -> bool {
        self.rights.iter().flat_map(|rights| rights.feeds.of(0)).any(|feed| feed.source.consumer == consumer)
    }

    /// The names of the projections in `rights` that cannot be relied on now in one database, because they are still
    /// catching up or because another version has replaced them.
    pub(in crate::service) async fn lagging(&self, database: usize) -> Vec<String> {
        let mut lagging = Vec::new();
        for feed in self.rights.iter().flat_map(|rights| rights.feeds.of(database)) {
            if timeout(Duration::from_secs(1), feed.until_current()).await != Ok(Ok(())) {
                lagging.push(feed.source.consumer.clone());
            }
        }
        lagging
    }

    async fn load(&self, credentials: Credentials) -> Result<Caller, AuthError> {
        let mut principal = self.authenticator.dyn_authenticate(&credentials).await?;
        let subject = principal.id.clone();
        check_id(subject.as_bytes()).map_err(|cause| AuthError::Rejected(format!("the principal: {cause}")))?;
        let tenant = self.tenant_of.as_ref().and_then(|tenant_of| tenant_of(&principal)).map(Tenant::named);
        let tenant = tenant.transpose().map_err(|cause| AuthError::Rejected(cause.to_string()))?.unwrap_or_default();
        principal.tenant = tenant.clone();
        for Rights { feeds, key, amend } in &self.rights {
            let row = match key(&subject) {
                Some((key, text)) if *text == *subject => self.row_of(&principal, feeds, &key).await?,
                Some((_, text)) => return Err(AuthError::Rejected(format!("the principal must be written `{text}`"))),
                None => {
                    return Err(AuthError::Rejected("the principal's id is no key of the projection of rights".into()));
                }
            };
            principal = Principal { tenant: tenant.clone(), ..amend(principal, row.as_deref())? };
        }
        if principal.expires <= Clock::Platform.now() {
            return Err(AuthError::Rejected("the credentials have expired".into()));
        }
        Ok(Caller { credentials, principal, subject })
    }

    /// Whether the principal has no tenant, where others have one.
    pub(in crate::service) fn lacks_tenant(&self, principal: &Principal) -> bool {
        self.tenant_of.is_some() && principal.tenant.is_default()
    }

    /// The principal's row of rights, which is among the rows of its tenant.
    async fn row_of(&self, principal: &Principal, feeds: &Feeds, key: &[u8]) -> Result<Option<Vec<u8>>, AuthError> {
        if self.lacks_tenant(principal) {
            return Ok(None);
        }
        let reading = |location| async move { feeds.at(location)?.current_row(key).await };
        match self.budget.account(principal).look_up(self.locations.locator.read(&principal.tenant, reading)).await {
            Err(deleted @ Error::Denied(_)) => Err(TenantDeleted(deleted).into()),
            Err(Error::Unavailable(_)) => Err(RightsUnavailable.into()),
            row => Ok(row?),
        }
    }
}

impl<S: Sync> FromRequestParts<S> for Principal {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Response> {
        if let Some(admitted) = parts.extensions.get::<Self>() {
            return Ok(admitted.clone());
        }
        let outside = || {
            Problem::internal(DURING, &Error::Wiring("add this route with `Service::routes`".into())).into_response()
        };
        let auth = parts.extensions.get::<Arc<AuthState>>().ok_or_else(outside)?;
        let caller = auth.authenticate(Credentials(parts.headers.clone())).await;
        caller.map(|caller| caller.principal).map_err(IntoResponse::into_response)
    }
}
