//! Authenticates the caller of a request, and does so again for as long as a subscription of theirs is open.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bombay_runtime::platform::{BoxFuture, catch_panic_async};
use tokio::time::{Instant, timeout, timeout_at};

use super::principal::Principal;
use super::{AuthError, Authenticator, Credentials};
use crate::domain::codec;
use crate::domain::key::{bytes_of, check_id};
use crate::engine::time::clock::Clock;
use crate::service::budget::Budget;
use crate::service::live::feed::Feed;
use crate::service::live::watchers::{Watch, Watcher};
use crate::service::problem::{Code, Problem};
use crate::{Error, Key, Projection};

const DURING: &str = "authentication";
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

/// What one call of `Service::rights` sets up: a projection with a row for each principal, and the function that uses
/// the row to change the principal's scopes or facts.
pub(in crate::service) struct Rights {
    feed: Arc<Feed>,
    key: ParseKey,
    amend: Amend,
}

impl Rights {
    pub(in crate::service) fn new<P: Projection>(
        feed: Arc<Feed>,
        amend: impl Fn(Principal, Option<P>) -> Principal + Send + Sync + 'static,
    ) -> Self {
        Self {
            feed,
            key: |id| P::Key::parse(id).map(|key| (bytes_of(&key), key.text())),
            amend: Box::new(move |principal, row| Ok(amend(principal, row.map(codec::decode).transpose()?))),
        }
    }
}

/// All that a service needs to turn credentials into a [`Caller`].
pub(in crate::service) struct AuthState {
    pub(in crate::service) authenticator: Box<dyn DynAuthenticator>,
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
    subject: Arc<str>,
}

impl AuthState {
    pub(in crate::service) async fn authenticate(&self, credentials: Credentials) -> Result<Caller, Problem> {
        match timeout(AUTH_TIMEOUT, catch_panic_async(self.load(credentials))).await {
            Ok(Ok(Ok(caller))) => Ok(caller),
            Ok(Ok(Err(AuthError::Rejected(why)))) => Err(Code::Unauthenticated.because(why)),
            Ok(Ok(Err(AuthError::Failed(cause)))) => Err(Problem::internal(DURING, &*cause)),
            Ok(Err(panic)) => Err(Problem::internal(DURING, &panic)),
            Err(elapsed) => Err(Problem::internal(DURING, &elapsed)),
        }
    }

    /// The names of the projections in `rights` that cannot be relied on now, because they are still catching up or
    /// because another version has replaced them.
    pub(in crate::service) async fn lagging(&self) -> Vec<String> {
        let mut lagging = Vec::new();
        for Rights { feed, .. } in &self.rights {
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
        for Rights { feed, key, amend } in &self.rights {
            let row = match key(&subject) {
                Some((key, text)) if *text == *subject => {
                    self.budget.account(&principal).look_up(feed.current_row(&key)).await?
                }
                Some((_, text)) => return Err(AuthError::Rejected(format!("the principal must be written `{text}`"))),
                None => {
                    return Err(AuthError::Rejected("the principal's id is no key of the projection of rights".into()));
                }
            };
            principal = amend(principal, row.as_deref())?;
        }
        if principal.expires <= Clock::Platform.now() {
            return Err(AuthError::Rejected("the credentials have expired".into()));
        }
        Ok(Caller { credentials, principal, subject })
    }
}

/// The caller of an open subscription. The caller becomes stale, and must be authenticated again, when its row in the
/// projection of any [`Rights`] changes, when its credentials expire, or when `reauthenticate_every` has passed.
pub(in crate::service) struct WatchedCaller {
    auth: Arc<AuthState>,
    pub(in crate::service) caller: Caller,
    /// Is told when one of the caller's rows of rights changes.
    rights: Watcher,
    watches: Vec<Watch>,
    valid_until: Instant,
}

impl WatchedCaller {
    pub(in crate::service) fn new(auth: Arc<AuthState>, caller: Caller) -> Self {
        let rights = Watcher::default();
        let watch =
            |Rights { feed, key, .. }: &Rights| Some(feed.watchers.watch_row(&key(&caller.subject)?.0, &rights));
        let watches = auth.rights.iter().filter_map(watch).collect();
        let mut watched = Self { rights, watches, auth, caller, valid_until: Instant::now() };
        // If there are rows to watch, the caller starts out stale, since a row may have changed before the watch began.
        if watched.watches.is_empty() {
            watched.renew();
        }
        watched
    }

    fn renew(&mut self) {
        self.valid_until = Instant::now()
            + self.auth.reauthenticate_every.min(self.caller.principal.expires.since(Clock::Platform.now()));
    }

    pub(in crate::service) fn is_stale(&self) -> bool {
        Instant::now() >= self.valid_until || self.rights.is_dirty()
    }

    pub(in crate::service) async fn until_stale(&self) {
        let _ = timeout_at(self.valid_until, self.rights.until_dirty()).await;
    }

    pub(in crate::service) async fn refresh(&mut self) -> Result<(), Problem> {
        self.rights.take();
        // Authentication runs in a task of its own, so that it finishes and releases its connection to the store even
        // if the client stops reading and this future is no longer polled.
        let (auth, credentials) = (self.auth.clone(), self.caller.credentials.clone());
        let authenticated = tokio::spawn(async move { auth.authenticate(credentials).await }).await;
        self.caller = authenticated.map_err(|panic| Problem::internal(DURING, &panic))??;
        self.renew();
        Ok(())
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
