//! The command by which a service declares its scopes to an identity service.

// Only a service sends it.
#![cfg_attr(not(feature = "service"), allow(dead_code))]

use std::fmt::{self, Display};

use bombay_runtime::platform::{self, Shared};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Request, Verdict};
use crate::Error;
use crate::bus::stream::check_name;
use crate::domain::codec;
use crate::domain::tenant::Tenant;
use crate::engine::context::EngineContext;
use crate::engine::integration::envelope::Asked;
use crate::engine::integration::key_sample::KeySample;
use crate::engine::integration::network::{CALL_TIMEOUT, Door, ServiceNetwork, no_network};
use crate::store::port::{Cell, Commit, Table};

/// The key in [`Table::Marks`] of a hash of the manifest that was last confirmed.
const CONFIRMED: &[u8] = b"confirmed scopes";

/// A service's manifest of its scopes, as a command to an identity service.
///
/// That service handles it in an aggregate or effect whose id is the sender's name, and lists it in `takes(..)`. To
/// accept the command confirms the manifest, and to refuse it rejects it.
///
/// ```
/// use bombay::integration::{DeclareScopes, DeclaredScope};
///
/// let manifest = DeclareScopes::new([DeclaredScope::new("borrow")]);
/// assert_eq!(manifest.scopes[0].label, "borrow");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeclareScopes {
    /// All scopes of the service.
    pub scopes: Vec<DeclaredScope>,
}

/// One scope in a manifest.
///
/// See [`DeclareScopes`] for an example.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeclaredScope {
    /// The scope's name in access tokens.
    pub key: String,
    /// The name that is shown to people.
    pub label: String,
    /// What the scope allows. It may be empty.
    #[serde(default)]
    pub description: String,
    /// Whether only those who run the platform may be given it.
    #[serde(default)]
    pub platform_only: bool,
}

impl DeclareScopes {
    /// A manifest of these scopes.
    pub fn new(scopes: impl IntoIterator<Item = DeclaredScope>) -> Self {
        Self { scopes: scopes.into_iter().collect() }
    }
}

impl DeclaredScope {
    /// A scope whose label is its key.
    pub fn new(key: &str) -> Self {
        Self { key: key.into(), label: key.into(), description: String::new(), platform_only: false }
    }
}

impl Display for DeclaredScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { label, description, platform_only, .. } = self;
        write!(f, "{label:?} ({description:?}{})", if *platform_only { ", platform only" } else { "" })
    }
}

/// One manifest on its way to one identity service.
pub(crate) struct Declaration {
    context: Shared<EngineContext>,
    network: Shared<ServiceNetwork>,
    identity: String,
    frame: Vec<u8>,
    hash: Vec<u8>,
}

impl Declaration {
    pub(crate) fn new(
        context: Shared<EngineContext>,
        network: Option<Shared<ServiceNetwork>>,
        identity: String,
        manifest: &DeclareScopes,
    ) -> Result<Self, Error> {
        check_name(&identity)?;
        let network = network.ok_or_else(|| no_network(&format!("its scopes cannot be declared to `{identity}`")))?;
        let body = codec::encode_command(manifest)?;
        let hash = Sha256::digest([identity.as_bytes(), &[0], &body].concat()).to_vec();
        let request = Request {
            target: None,
            id: network.service.clone().into_bytes().into(),
            id_sample: KeySample::of::<String>(),
            command: "DeclareScopes".into(),
            body: body.into(),
            // Each start is a new command, so that a manifest which was rejected is judged again.
            key: format!("scopes-{:x}", platform::random_u64()),
            tenant: Tenant::DEFAULT,
            hlc: 0,
            trace: None,
        };
        Ok(Self { frame: Asked::write(&network.service, request)?, context, network, identity, hash })
    }

    pub(crate) async fn was_confirmed(&self) -> Result<bool, Error> {
        Ok(self.context.store.get(Table::Marks, CONFIRMED).await?.as_ref() == Some(&self.hash))
    }

    /// Makes one attempt. The inner result is the identity service's answer.
    pub(crate) async fn send(&self) -> Result<Result<(), Error>, Error> {
        let identity = &self.identity;
        let verdict = match self.network.call((identity, Door::Commands), self.frame.clone(), CALL_TIMEOUT).await? {
            Verdict::Accepted(_) => Ok(()),
            Verdict::Refused(reason) => {
                Err(Error::Denied(format!("the service `{identity}` rejects the scopes: {:.2048}", reason.to_string())))
            }
        };
        if verdict.is_ok() != self.was_confirmed().await? {
            let mark =
                Cell { table: Table::Marks, key: CONFIRMED.into(), value: verdict.is_ok().then(|| self.hash.clone()) };
            self.context.commit(Commit { writes: vec![mark], ..Commit::default() }).await?;
        }
        Ok(verdict)
    }
}
