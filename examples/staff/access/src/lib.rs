//! The staff directory's slice for access: the scopes of other services, and who may shut whom out.

use bombay::integration::{DeclareScopes, DeclaredScope};
use bombay::service::{Service, ServiceSlice};
use bombay::slices::{Includes, Supplies};
use bombay::{Recorded, Rows};
use people::{MayManage, PERSONNEL};
use serde::{Deserialize, Serialize};

/// A slice lists only types of its own crate, so it wraps Bombay's command.
#[derive(Serialize, Deserialize)]
pub struct Declare(pub DeclareScopes);

/// Rejects each later manifest that has the scope with this key.
#[derive(Serialize, Deserialize)]
pub struct Ban(pub String);

/// What happens to a service's scopes.
#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum RegistryEvent {
    /// These are all its scopes from now on.
    Declared(Vec<DeclaredScope>),
    /// It may not have the scope with this key.
    Banned(String),
}

/// A manifest had a scope that its service may not have.
#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("the scope `{0}` is banned")]
pub struct Banned(String);

/// The scopes of the service whose name is its id.
#[derive(Debug, Default)]
pub struct Registry {
    scopes: Vec<DeclaredScope>,
    banned: Vec<String>,
}

#[bombay::aggregate(name = "registry", id = String, event = RegistryEvent, refusal = Banned, always_exists)]
impl Registry {
    #[command(name = "DeclareScopes")]
    fn declare(&self, Declare(manifest): Declare) -> Result<Option<RegistryEvent>, Banned> {
        match manifest.scopes.iter().find(|scope| self.banned.contains(&scope.key)) {
            Some(scope) => Err(Banned(scope.key.clone())),
            None => Ok((manifest.scopes != self.scopes).then_some(RegistryEvent::Declared(manifest.scopes))),
        }
    }

    #[command]
    fn ban(&self, Ban(key): Ban) -> RegistryEvent {
        RegistryEvent::Banned(key)
    }

    #[apply]
    fn apply(&mut self, event: &RegistryEvent) {
        match event {
            RegistryEvent::Declared(scopes) => self.scopes.clone_from(scopes),
            RegistryEvent::Banned(key) => self.banned.push(key.clone()),
        }
    }
}

/// The scopes that other services have declared.
#[bombay::slice(routes(Registry: [Declare, Ban]), takes("loans": [Declare]), projections(Manifest), service)]
pub struct Access;

/// The scopes of one service.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    scopes: Vec<DeclaredScope>,
}

#[bombay::projection(name = "manifest", key = String)]
impl Manifest {
    #[on(Registry)]
    fn declared(rows: &mut Rows<Self>, recorded: &Recorded<Registry>) {
        if let RegistryEvent::Declared(scopes) = &recorded.event {
            rows.insert(&recorded.id, Self { scopes: scopes.clone() });
        }
    }
}

impl<B: Includes<Access>> ServiceSlice<B> for Access {
    fn expose(service: Service<B>) -> Service<B> {
        service.mutation::<Ban>("ban", PERSONNEL).view::<Manifest>("manifests", PERSONNEL)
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
    async fn a_manifest_is_recorded_once_and_rejected_if_it_has_a_banned_scope() -> Result<(), BoxError> {
        let (bus, loans) = (Alone::open(Store::memory(), Access).await?, "loans".to_owned());
        let declare = || bus.ask(&loans, Declare(DeclareScopes::new([DeclaredScope::new("all")])));
        for _ in 0..2 {
            assert_eq!(declare().await?.version().get(), 1);
        }
        bus.ask(&loans, Ban("all".into())).await?;
        assert_eq!(declare().await.unwrap_err().refusal(), Some(&Banned("all".into())));
        Ok(())
    }
}
