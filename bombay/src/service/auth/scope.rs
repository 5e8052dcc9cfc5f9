//! The scopes that a principal can be granted.

use std::fmt::{self, Display};

use crate::integration::DeclaredScope;

/// A permission that a principal needs in order to use a mutation, a view or the console. Declare each scope once, as a
/// constant.
///
/// ```
/// use bombay::service::Scope;
///
/// const CLERK: Scope = Scope::new("fines:write").label("Clerk").description("Issues fines and records payments.");
/// # assert!(matches!(CLERK, CLERK), "a constant can be a pattern");
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Scope(Entry);

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
struct Entry {
    name: &'static str,
    label: &'static str,
    description: &'static str,
    is_platform_only: bool,
}

impl Scope {
    /// Creates a scope. `name` is how tokens list it.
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
        Self(Entry { name, label: "", description: "", is_platform_only: false })
    }

    /// Sets the scope's display name in the [manifest](crate::service::Service::manifest). The default is its name.
    #[must_use]
    pub const fn label(self, label: &'static str) -> Self {
        Self(Entry { label, ..self.0 })
    }

    /// Sets the text with which the manifest explains what the scope allows.
    #[must_use]
    pub const fn description(self, description: &'static str) -> Self {
        Self(Entry { description, ..self.0 })
    }

    /// Says in the manifest that only those who run the platform may be given the scope, and nobody by a tenant's own
    /// administrator. It is for the identity service to enforce that.
    #[must_use]
    pub const fn platform_only(self) -> Self {
        Self(Entry { is_platform_only: true, ..self.0 })
    }

    /// The scope's entry in the manifest, unless nothing but its name has been said.
    pub(in crate::service) fn meaning(self) -> Option<DeclaredScope> {
        let Entry { name, label, description, is_platform_only: platform_only } = self.0;
        let is_bare = label.is_empty() && description.is_empty() && !platform_only;
        let (key, label) = (name.into(), if label.is_empty() { name } else { label }.into());
        (!is_bare).then(|| DeclaredScope { key, label, description: description.into(), platform_only })
    }
}

impl AsRef<str> for Scope {
    fn as_ref(&self) -> &str {
        self.0.name
    }
}

impl Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name)
    }
}
