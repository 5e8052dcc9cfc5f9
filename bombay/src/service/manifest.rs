//! A service's manifest of its scopes, and its declaration to an identity service.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::watch;

use super::{Scope, Service};
use crate::engine::integration::commands::scopes::Declaration;
use crate::engine::time::backoff;
use crate::engine::until_stopped;
use crate::integration::{DeclareScopes, DeclaredScope};
use crate::wiring::CommandBus;
use crate::{Bus, Error};

/// The first and the longest pause between two attempts to declare.
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));
/// Of so many failures in a row, one is logged.
const LOG_EVERY: u32 = 30;

impl<B: CommandBus> Service<B> {
    /// Adds a scope to the [`manifest`](Self::manifest) that no mutation, view or route names, such as one that only a
    /// closure asks for.
    ///
    /// See [`manifest`](Self::manifest) for an example.
    pub fn declare_scope(mut self, scope: Scope) -> Self {
        self.scopes.push(scope);
        self
    }

    /// Lists each scope that the service uses, sorted by name. It fails if two scopes have the same name and differ in
    /// their label, description or `platform_only`. A scope that has only a name conflicts with no other.
    ///
    /// ```
    /// # use {bombay::service::*, book::*};
    /// # const DESK: Scope = Scope::new("desk");
    /// # let service = Service::<Library>::new("library", Jwt::secret("thirty-two or more random bytes!"));
    /// let service = service.mutation::<Lend>("lend", DESK).declare_scope(Scope::new("audit").label("Auditor"));
    /// let keys: Vec<_> = service.manifest()?.into_iter().map(|scope| scope.key).collect();
    /// assert_eq!(keys, ["audit", "desk"]);
    ///
    /// let service = service.declare_scopes_to("identity");
    /// # Ok::<(), bombay::Error>(())
    /// ```
    pub fn manifest(&self) -> Result<Vec<DeclaredScope>, Error> {
        let mut meanings = BTreeMap::<&str, Option<DeclaredScope>>::new();
        for scope in &self.scopes {
            match (meanings.entry(scope.as_ref()).or_default(), scope.meaning()) {
                (Some(first), Some(second)) if *first != second => {
                    return Err(Error::Wiring(format!("the scope `{scope}` has two meanings: {first}, and {second}")));
                }
                (known, meaning) => *known = meaning.or(known.take()),
            }
        }
        Ok(meanings.into_iter().map(|(key, meaning)| meaning.unwrap_or_else(|| DeclaredScope::new(key))).collect())
    }

    /// Sends the [`manifest`](Self::manifest) to the service `identity` at each start, as a command. This service is
    /// not ready until `identity` has accepted the same manifest, at this start or an earlier one. If `identity`
    /// refuses the manifest, [`main`](Self::main) ends with the reason.
    ///
    /// See [`manifest`](Self::manifest) for an example.
    pub fn declare_scopes_to(self, identity: impl Into<String>) -> Self {
        Self { identity_service: Some(identity.into()), ..self }
    }
}

enum State {
    Unconfirmed,
    Confirmed,
    Rejected(Error),
}

/// What the identity service has said of the manifest.
#[derive(Clone)]
pub(super) struct Standing(watch::Receiver<State>);

/// Declares `manifest` in the background until it is answered. Without an `identity` service it counts as confirmed.
pub(super) fn declare<B: CommandBus>(
    bus: &Bus<B>,
    identity: Option<String>,
    manifest: DeclareScopes,
    mut draining: watch::Receiver<bool>,
) -> Result<Standing, Error> {
    let Some(identity) = identity else { return Ok(Standing(watch::channel(State::Confirmed).1)) };
    let (declaration, (state, standing)) = (bus.declaration(identity, &manifest)?, watch::channel(State::Unconfirmed));
    tokio::spawn(async move { until_stopped(&mut draining, until_answered(&declaration, &state)).await });
    Ok(Standing(standing))
}

async fn until_answered(declaration: &Declaration, state: &watch::Sender<State>) {
    for failures in 1.. {
        // A restart must not depend on the identity service, if that has confirmed the same manifest before.
        if declaration.was_confirmed().await == Ok(true) {
            state.send_replace(State::Confirmed);
        }
        match declaration.send().await {
            Ok(verdict) => {
                verdict.as_ref().err().into_iter().for_each(|error| tracing::error!(%error, "the scopes are rejected"));
                return drop(state.send_replace(verdict.map_or_else(State::Rejected, |()| State::Confirmed)));
            }
            // The first few failures are usual, while the link comes up.
            Err(error) if failures % LOG_EVERY == 6 => tracing::warn!(%error, "the scopes cannot be declared yet"),
            Err(_) => {}
        }
        tokio::time::sleep(backoff::exponential(PAUSES.0, failures, PAUSES.1)).await;
    }
}

impl Standing {
    /// Why the service is not ready.
    pub(super) fn fault(&self) -> Option<&'static str> {
        match *self.0.borrow() {
            State::Unconfirmed => Some("the identity service has not confirmed them"),
            State::Confirmed => None,
            State::Rejected(_) => Some("the identity service has rejected them"),
        }
    }

    pub(super) async fn until_rejected(&self) {
        if self.0.clone().wait_for(|state| matches!(state, State::Rejected(_))).await.is_err() {
            std::future::pending().await
        }
    }

    pub(super) fn require_not_rejected(&self) -> Result<(), Error> {
        if let State::Rejected(error) = &*self.0.borrow() { Err(error.clone()) } else { Ok(()) }
    }
}
