//! The principal on whose behalf a request is made, and the scopes that it can be granted.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use crate::Timestamp;
use crate::service::problem::{Code, Problem};

/// A right that a command, a view or the console asks for. Declare each once, as a constant.
///
/// ```
/// const CLERK: bombay::service::Scope = bombay::service::Scope::new("fines:write");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scope(&'static str);

impl Scope {
    /// The scope that tokens list under this name.
    ///
    /// # Panics
    ///
    /// If the name is empty, or is not printable ASCII without spaces. In a constant that is a compile error.
    pub const fn new(name: &'static str) -> Self {
        let mut rest = name.as_bytes();
        while let [first, others @ ..] = rest
            && first.is_ascii_graphic()
        {
            rest = others;
        }
        assert!(!name.is_empty() && rest.is_empty(), "a scope's name is printable ASCII without spaces");
        Self(name)
    }
}

impl AsRef<str> for Scope {
    fn as_ref(&self) -> &str {
        self.0
    }
}

impl Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// Who is asking: an id, scopes, and facts such as a tenant. The id is stored with each event that they cause.
///
/// In a route added with [`Service::routes`](crate::service::Service::routes) or
/// [`public_routes`](crate::service::Service::public_routes) it is an axum extractor.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Principal {
    id: String,
    pub(in crate::service) scopes: BTreeSet<String>,
    pub(super) facts: BTreeMap<String, String>,
    pub(super) expires: Timestamp,
}

impl Principal {
    /// A principal with no scopes. The id takes 1 to 512 bytes.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), scopes: BTreeSet::new(), facts: BTreeMap::new(), expires: Timestamp::MAX }
    }

    /// Grants a [`Scope`], or one by its name.
    pub fn with_scope(mut self, scope: impl AsRef<str>) -> Self {
        self.scopes.insert(scope.as_ref().into());
        self
    }

    /// Takes a scope away.
    pub fn without_scope(mut self, scope: impl AsRef<str>) -> Self {
        self.scopes.remove(scope.as_ref());
        self
    }

    /// Sets a fact.
    pub fn with_fact(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.facts.insert(name.into(), value.into());
        self
    }

    /// From this time on the credentials are rejected, and open subscriptions end.
    pub fn until(self, expires: Timestamp) -> Self {
        Self { expires, ..self }
    }

    /// The id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether the scope is granted.
    pub fn has(&self, scope: Scope) -> bool {
        self.scopes.contains(scope.0)
    }

    /// The fact with this name.
    pub fn fact(&self, name: &str) -> Option<&str> {
        self.facts.get(name).map(String::as_str)
    }

    pub(in crate::service) fn require(&self, scope: Scope) -> Result<(), Problem> {
        self.has(scope)
            .then_some(())
            .ok_or_else(|| Code::Forbidden.because(format_args!("the principal lacks the scope `{scope}`")))
    }
}
