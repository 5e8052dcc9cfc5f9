//! The principal on whose behalf a request is made.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::scope::Scope;
use crate::Bus;
use crate::domain::sender::{self, Facts};
use crate::domain::tenant::Tenant;
use crate::engine::api::request::Header;
use crate::engine::consumer::dead_letter::Viewer;
use crate::engine::wiring::CommandBus;
use crate::service::problem::{Code, Problem};
use crate::{CommandId, Request, Timestamp, Transaction};

/// The authenticated user or service that makes a request. A principal has an id, scopes, and facts, which are named
/// strings such as a role. The id is stored with each event that the principal causes.
///
/// `Principal` is also an axum extractor, for routes added with [`Service::routes`](crate::service::Service::routes) or
/// [`public_routes`](crate::service::Service::public_routes).
///
/// ```
/// # use bombay::service::{Principal, Scope};
/// const DESK: Scope = Scope::new("desk");
///
/// let ann = Principal::new("ann")
///     .with_scope(DESK)
///     .with_fact("branch", "north")
///     .with_facts("teams", ["maps", "music"]);
/// assert!(ann.has(DESK));
/// assert_eq!(ann.fact("branch"), Some("north"));
/// assert!(ann.facts("teams").eq(["maps", "music"]));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Principal {
    // The fields are shared, since each request takes a copy of its token's principal.
    pub(in crate::service) id: Arc<str>,
    pub(in crate::service) scopes: Arc<BTreeSet<String>>,
    pub(super) facts: Arc<BTreeMap<String, String>>,
    pub(super) expires: Timestamp,
    /// The service sets this. The default tenant stands for none.
    pub(in crate::service) tenant: Tenant,
    /// Further claims for a token that is to be signed, from the command `token`.
    pub(in crate::service) claims: Option<Arc<serde_json::Map<String, serde_json::Value>>>,
}

impl Principal {
    /// A principal with no scopes. The id must be 1 to 512 bytes long.
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            id: id.into().into(),
            scopes: Arc::default(),
            facts: Arc::default(),
            expires: Timestamp::MAX,
            tenant: Tenant::DEFAULT,
            claims: None,
        }
    }

    /// Grants a scope, given as a [`Scope`] or as its name.
    pub fn with_scope(mut self, scope: impl AsRef<str>) -> Self {
        Arc::make_mut(&mut self.scopes).insert(scope.as_ref().into());
        self
    }

    /// Takes a scope away.
    pub fn without_scope(mut self, scope: impl AsRef<str>) -> Self {
        Arc::make_mut(&mut self.scopes).remove(scope.as_ref());
        self
    }

    /// Sets a fact: a named string, such as a role, that the application reads back with [`fact`](Self::fact), and
    /// a handler with [`Sender::fact`](crate::Sender::fact).
    pub fn with_fact(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let name = name.into();
        self.without_fact(&name).insert(name, value.into());
        self
    }

    /// Sets a fact that is a list, such as the principal's teams. [`facts`](Self::facts) reads it back.
    pub fn with_facts(mut self, name: &str, values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.without_fact(name).extend(values.into_iter().map(|value| sender::item(name, value.as_ref())));
        self
    }

    /// Removes all values of one fact, and returns the others.
    fn without_fact(&mut self, name: &str) -> &mut Facts {
        let facts = Arc::make_mut(&mut self.facts);
        facts.retain(|own, _| own.split(sender::ITEM_MARK).next() != Some(name));
        facts
    }

    /// Sets the time at which the principal's credentials expire. From then on they are rejected, and the principal's
    /// open subscriptions end.
    pub fn until(self, expires: Timestamp) -> Self {
        Self { expires, ..self }
    }

    /// The principal's id, which is stored with each event that the principal causes.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The tenant that [`Service::tenant`](crate::service::Service::tenant) has found for the principal.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.name()
    }

    /// Whether the scope is granted.
    pub fn has(&self, scope: Scope) -> bool {
        self.scopes.contains(scope.as_ref())
    }

    /// The value of the fact with this name, as set by [`with_fact`](Self::with_fact) or taken from a token's claims.
    pub fn fact(&self, name: &str) -> Option<&str> {
        self.facts.get(name).map(String::as_str)
    }

    /// All values of the fact with this name: the items of a list, sorted, or the one value that [`fact`](Self::fact) gives.
    pub fn facts(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        sender::values(Some(&self.facts), name)
    }

    /// The command id for an idempotency key of this principal's. No other principal's key gives the same id. The key and
    /// the principal's id may take 500 bytes together.
    ///
    /// ```
    /// # use bombay::service::Principal;
    /// let (ann, bob) = (Principal::new("ann"), Principal::new("bob"));
    /// assert_ne!(ann.command_id("order-1"), bob.command_id("order-1"));
    /// ```
    pub fn command_id(&self, key: &str) -> CommandId {
        // An empty key stays empty, so that it is refused as any empty id is.
        if key.is_empty() { key.into() } else { format!("{}:{}:{key}", self.id.len(), self.id).into() }
    }

    pub(in crate::service) fn to_viewer(&self) -> Viewer {
        Viewer { id: self.id().into(), scopes: self.scopes.iter().cloned().collect(), facts: Facts::clone(&self.facts) }
    }

    pub(in crate::service) fn of_viewer(Viewer { id, scopes, facts }: Viewer, tenant: Tenant) -> Self {
        Self { scopes: Arc::new(scopes.into_iter().collect()), facts: facts.into(), tenant, ..Self::new(id) }
    }

    pub(in crate::service) fn sign(&self, header: &mut Header) {
        header.set_sender(&self.id, &self.facts);
    }

    pub(in crate::service) fn require(&self, scope: Scope) -> Result<(), Problem> {
        self.has(scope)
            .then_some(())
            .ok_or_else(|| Code::Forbidden.because(format_args!("the principal lacks the scope `{scope}`")))
    }
}

impl<B: CommandBus> Bus<B> {
    /// The same bus for the [tenant](Principal::tenant) of `principal`, as a mutation would use it.
    ///
    /// See [`Service::routes`](crate::service::Service::routes) for an example.
    #[must_use]
    pub fn tenant_of(&self, principal: &Principal) -> Self {
        self.with(self.tenancy.narrowed_to(&principal.tenant))
    }
}

impl<C, R, T> Request<'_, C, R, T> {
    /// Sends the command as a mutation would: with the id and the facts of `principal`.
    ///
    /// See [`Service::routes`](crate::service::Service::routes) for an example.
    pub fn on_behalf_of(mut self, principal: &Principal) -> Self {
        principal.sign(&mut self.header);
        self
    }
}

impl<B> Transaction<'_, B> {
    /// Sends the commands as a mutation would: with the id and the facts of `principal`.
    pub fn on_behalf_of(mut self, principal: &Principal) -> Self {
        principal.sign(&mut self.header);
        self
    }
}

#[cfg(feature = "postgres")]
impl<T> crate::Select<'_, T> {
    /// Reads for `principal`. Its tenant comes with the bus, from [`Bus::tenant_of`].
    pub fn on_behalf_of(self, principal: &Principal) -> Self {
        self.principal(principal.id())
    }
}
