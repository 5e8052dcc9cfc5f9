//! The staff directory's slice for access: the scopes of other services, and who may shut whom out.

use bombay::integration::{DeclareScopes, DeclaredScope};
use bombay::service::{Service, ServiceSlice};
use bombay::slices::{Includes, Supplies};
use bombay::{Recorded, Rows};
use people::{MayManage, PERSONNEL};
use serde::{Deserialize, Serialize};

// ANCHOR: registry
/// A slice lists only types of its own crate, so it wraps Bombay's command.
#[derive(Serialize, Deserialize)]
pub struct Declare(pub DeclareScopes);

/// What happens to a service's scopes.
#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum RegistryEvent {
    /// These are all its scopes from now on.
    Declared(Vec<DeclaredScope>),
}

/// A scope had no description.
#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("the scope `{0}` does not say what it allows")]
pub struct Undescribed(String);

/// The scopes of the service whose name is its id.
#[derive(Debug, Default)]
pub struct Registry(Vec<DeclaredScope>);

#[bombay::aggregate(name = "registry", id = String, event = RegistryEvent, refusal = Undescribed, always_exists)]
impl Registry {
    #[command(name = "DeclareScopes")]
    fn declare(&self, Declare(manifest): Declare) -> Result<Option<RegistryEvent>, Undescribed> {
        match manifest.scopes.iter().find(|scope| scope.description.is_empty()) {
            Some(scope) => Err(Undescribed(scope.key.clone())),
            None => Ok((manifest.scopes != self.0).then_some(RegistryEvent::Declared(manifest.scopes))),
        }
    }

    #[apply]
    fn apply(&mut self, RegistryEvent::Declared(scopes): &RegistryEvent) {
        self.0.clone_from(scopes);
    }
}

/// The scopes that other services have declared.
#[bombay::slice(routes(Registry: [Declare]), takes("loans": [Declare]), projections(Manifest), service)]
pub struct Access;
// ANCHOR_END: registry

/// The scopes of one service.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    scopes: Vec<DeclaredScope>,
}

#[bombay::projection(name = "manifest", key = String)]
impl Manifest {
    #[on(Registry)]
    fn declared(rows: &mut Rows<Self>, recorded: &Recorded<Registry>) {
        let RegistryEvent::Declared(scopes) = &recorded.event;
        rows.insert(&recorded.id, Self { scopes: scopes.clone() });
    }
}

impl<B: Includes<Access>> ServiceSlice<B> for Access {
    fn expose(service: Service<B>) -> Service<B> {
        service.view::<Manifest>("manifests", PERSONNEL)
    }
}

// ANCHOR: supplies
/// Nobody lets themselves in again.
impl Supplies<MayManage> for Access {
    fn supply() -> MayManage {
        MayManage(|who, employee| who.id() != employee)
    }
}
// ANCHOR_END: supplies

#[cfg(test)]
mod tests {
    use bombay::{BoxError, Store};

    use super::*;

    #[bombay::command_bus(slices(Access))]
    struct Alone;

    #[tokio::test]
    async fn a_manifest_is_recorded_once_and_needs_descriptions() -> Result<(), BoxError> {
        let (bus, loans, mut scope) =
            (Alone::open(Store::memory(), Access).await?, "loans".to_owned(), DeclaredScope::new("a"));
        let rejected = bus.ask(&loans, Declare(DeclareScopes::new([scope.clone()]))).await.unwrap_err();
        assert_eq!(rejected.refusal(), Some(&Undescribed("a".into())));

        scope.description = "Allows all.".into();
        for _ in 0..2 {
            assert_eq!(bus.ask(&loans, Declare(DeclareScopes::new([scope.clone()]))).await?.version().get(), 1);
        }
        Ok(())
    }
}
