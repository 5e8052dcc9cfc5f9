//! Gets the keys for personal values, and seals those values. Where there is none, each call returns at once.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[cfg(feature = "personal")]
use bombay_runtime::Shared;
#[cfg(feature = "service")]
use tokio::sync::watch;

use crate::bus::answer::Failure;
use crate::bus::call::Call;
use crate::domain::personal::keys::{Keys, SubjectKey};
use crate::domain::personal::stored::{self, KeyId, State};
use crate::domain::personal::{check_subject, default_subject, refuse_plain};
use crate::domain::tenant::Tenant;
#[cfg(feature = "personal")]
use crate::store::keys::{IfMissing, cache::KeyCache};
use crate::store::port::{Commit, CommitError, Port, Table};
use crate::{Error, Position, Reason, Stored};

/// The key in [`Table::Marks`] of the identity of the key store whose keys the data is sealed with.
pub(crate) const KEY_STORE: &[u8] = b"key store";
/// This key is in [`Table::Marks`] with the name of a tenant that has adopted personal values.
pub(crate) const ADOPTER: &[u8] = b"keys adopted by";
/// What the key of the mark starts with that a subject is forgotten. Its key's id follows.
pub(crate) const FORGOTTEN: &[u8] = b"forgotten ";

#[derive(Default)]
pub(crate) struct Keyring {
    #[cfg(feature = "personal")]
    pub(crate) cache: Option<Shared<KeyCache>>,
    /// The tenant whose values were sealed while they were the default tenant's, and which goes on with those keys.
    pub(crate) adopter: Option<Tenant>,
    /// Whether this database is known to have the mark [`KEY_STORE`].
    pub(crate) is_marked: AtomicBool,
}

pub(crate) fn no_key_store() -> Error {
    Error::Wiring("the bus has personal values and no key store; give it one with `Options::keys`, or `--keys`".into())
}

pub(crate) fn forgotten_mark(id: KeyId) -> Vec<u8> {
    [FORGOTTEN, &id.0].concat()
}

#[cfg(feature = "personal")]
impl Keyring {
    pub(crate) fn cache(&self) -> Result<&KeyCache, Error> {
        self.cache.as_deref().ok_or_else(no_key_store)
    }

    async fn load(&self, tenant: &Tenant, ids: &BTreeSet<KeyId>, creates: bool) -> Result<Keys, Error> {
        let (cache, if_missing) = (self.cache()?, if creates { IfMissing::Create } else { IfMissing::Fail });
        Ok(Keys::new(cache.keys(ids, if_missing).await?, cache.token_key.clone(), self.key_tenant(tenant).clone()))
    }

    /// Keys that make the tenant's tokens, and open nothing.
    pub(crate) fn for_tokens(&self, tenant: &Tenant) -> Result<Keys, Error> {
        Ok(Keys::new(Default::default(), self.cache()?.token_key.clone(), self.key_tenant(tenant).clone()))
    }

    /// The tenant that has the values whose keys were made under the name of `tenant`.
    pub(crate) fn tenant_of_keys<'a>(&'a self, tenant: &'a Tenant) -> &'a Tenant {
        self.adopter.as_ref().filter(|_| tenant.is_default()).unwrap_or(tenant)
    }

    /// Changes whenever a value that has been opened may no longer be shown.
    #[cfg(feature = "service")]
    pub(crate) fn erasures(&self) -> Option<watch::Receiver<u64>> {
        self.cache.as_ref().map(|cache| cache.evictions())
    }

    fn end_lease(&self) {
        self.cache.iter().for_each(|cache| cache.end_lease());
    }

    fn identity(&self) -> Option<Vec<u8>> {
        self.cache.as_ref().map(|cache| cache.identity())
    }
}

#[cfg(not(feature = "personal"))]
impl Keyring {
    async fn load(&self, _: &Tenant, _: &BTreeSet<KeyId>, _: bool) -> Result<Keys, Error> {
        Err(no_key_store())
    }

    pub(crate) fn for_tokens(&self, _: &Tenant) -> Result<Keys, Error> {
        Err(no_key_store())
    }

    #[cfg(feature = "service")]
    pub(crate) fn erasures(&self) -> Option<watch::Receiver<u64>> {
        None
    }

    fn end_lease(&self) {}

    fn identity(&self) -> Option<Vec<u8>> {
        None
    }
}

/// What [`Keyring::guard`] has added to a commit.
#[derive(Default)]
pub(super) struct Guarded {
    has_fences: bool,
    has_mark: bool,
}

impl Keyring {
    /// The same keys for the engine of one database. It fails if the data there is sealed with others.
    pub(crate) async fn for_database(&self, store: &dyn Port) -> Result<Self, Error> {
        let Some(identity) = self.identity() else { return Ok(Self::default()) };
        let marked = store.get(Table::Marks, KEY_STORE).await?;
        if marked.as_ref().is_some_and(|marked| *marked != identity) {
            return Err(Error::KeyStore("this key store is not the one that the data was sealed with".into()));
        }
        Ok(Self {
            #[cfg(feature = "personal")]
            cache: self.cache.clone(),
            adopter: self.adopter.clone(),
            is_marked: marked.is_some().into(),
        })
    }

    /// The tenant under whose name the keys and tokens of `tenant` are made.
    pub(crate) fn key_tenant<'a>(&self, tenant: &'a Tenant) -> &'a Tenant {
        if self.adopter.as_ref() == Some(tenant) { const { &Tenant::DEFAULT } } else { tenant }
    }

    /// The id of the key of a `subject` in `tenant`. It fails if that is no valid subject.
    pub(crate) fn key_id(&self, tenant: &Tenant, subject: &str) -> Result<KeyId, Error> {
        check_subject(subject)?;
        Ok(KeyId::of_subject(subject).in_tenant(self.key_tenant(tenant)))
    }

    pub(crate) async fn fetch(&self, tenant: &Tenant, ids: &BTreeSet<KeyId>) -> Result<Keys, Error> {
        if ids.is_empty() { Ok(Keys::default()) } else { Box::pin(self.load(tenant, ids, false)).await }
    }

    /// The keys for the values in one encoding.
    pub(crate) async fn keys_for(&self, tenant: &Tenant, encoded: &[u8]) -> Result<Keys, Error> {
        self.fetch(tenant, &stored::key_ids([encoded])).await
    }

    /// Decodes a value for a reader.
    pub(crate) async fn decode<T: Stored>(&self, tenant: &Tenant, encoded: &[u8]) -> Result<T, Error> {
        self.keys_for(tenant, encoded).await?.decode(encoded)
    }

    /// Lets the receiver of `failure` read the personal values of its refusal.
    pub(crate) async fn reveal(&self, tenant: &Tenant, mut failure: Failure) -> Failure {
        if let Failure::Refused(Reason::Domain(refusal)) = &mut failure {
            match self.keys_for(tenant, &refusal.payload).await {
                Ok(keys) => refusal.keys = keys,
                Err(error) => return error.into(),
            }
        }
        failure
    }

    /// Seals the values in `encoded` that are in the clear, once their keys are durable. One that has no subject gets the
    /// one that `subject` gives. One whose subject has been forgotten is wiped.
    pub(crate) async fn seal(
        &self,
        tenant: &Tenant,
        subject: impl Fn() -> Option<String>,
        encoded: &mut [u8],
    ) -> Result<(), Error> {
        let mut plain: Vec<_> = stored::find(encoded).filter(|value| value.state.is_plain()).collect();
        let (key_tenant, mut default) = (self.key_tenant(tenant), None);
        for value in &mut plain {
            let id = match (value.state, default) {
                (State::Assigned, _) => value.id,
                (State::Named, _) => value.id.in_tenant(key_tenant),
                (_, Some(id)) => id,
                (_, None) => {
                    let missing = || Error::Invalid("a `Personal` value needs a subject here; use `concerning`".into());
                    *default.insert(self.key_id(tenant, &subject().ok_or_else(missing)?)?)
                }
            };
            value.set(State::Assigned, id, encoded);
        }
        if plain.is_empty() {
            return Ok(());
        }
        let keys = Box::pin(self.load(tenant, &plain.iter().map(|value| value.id).collect(), true)).await?;
        for mut value in plain {
            match keys.of(value.id) {
                Some(SubjectKey::Live(key)) => {
                    key.seal(&value.id.0, &mut encoded[value.body.clone()]);
                    value.set(State::Sealed, value.id, encoded);
                }
                Some(SubjectKey::Unusable(error)) => return Err(error.clone()),
                Some(SubjectKey::Destroyed) | None => value.wipe(encoded),
            }
        }
        Ok(())
    }

    /// Like [`seal`](Self::seal), for what `call` holds or leads to. The default subject is the call's target.
    pub(crate) async fn seal_for(&self, call: &Call, encoded: &mut [u8]) -> Result<(), Error> {
        self.seal(&call.envelope().tenant, || Some(default_subject(call.target(), &call.target_id())), encoded).await
    }

    /// A copy of `call` in which every personal value is sealed, if it has any in the clear.
    pub(crate) async fn sealed(&self, call: &Call) -> Result<Option<Call>, Error> {
        if call.needs_sealing() { Box::pin(self.sealed_copy(call)).await.map(Some) } else { Ok(None) }
    }

    async fn sealed_copy(&self, call: &Call) -> Result<Call, Error> {
        let mut parts = Vec::with_capacity(call.parts().len());
        for part in call.parts() {
            parts.push(Box::pin(self.sealed_copy(part)).await?);
        }
        let mut payload = call.payload().to_vec();
        self.seal_for(call, &mut payload).await?;
        Ok(call.with_content(payload, parts))
    }

    /// Seals the values that a handler has made for its refusal.
    pub(crate) async fn seal_refusal(&self, call: &Call, mut failure: Failure) -> Failure {
        if let Failure::Refused(Reason::Domain(refusal)) = &mut failure
            && let Err(error) = self.seal_for(call, &mut refusal.payload).await
        {
            return error.into();
        }
        failure
    }

    /// Refuses a commit that has a personal value in the clear, whichever way that has come. It also makes the commit
    /// conflict if it indexes a value of a subject that has been forgotten meanwhile.
    pub(super) fn guard(&self, commit: &mut Commit) -> Result<Guarded, Error> {
        if !cfg!(feature = "personal") {
            return Ok(Guarded::default());
        }
        let events = commit.appends.iter().flat_map(|append| &append.bodies);
        let cells = commit.writes.iter().filter_map(|cell| cell.value.as_ref());
        let mut personal =
            events.chain(commit.notes.iter().map(|note| &note.body)).chain(cells).filter(|it| stored::has_any(it));
        let has_personal = personal.try_fold(false, |_, bytes| refuse_plain(bytes).map(|()| true))?;

        let entries =
            commit.writes.iter().filter(|it| it.value.is_some() && matches!(it.table, Table::Indexes | Table::Unique));
        let owners: BTreeSet<_> = entries.filter_map(|cell| stored::owner_in(&cell.key)).collect();
        owners.iter().for_each(|id| commit.expect(Table::Marks, forgotten_mark(*id), None));

        let identity = (has_personal && !self.is_marked.load(Relaxed)).then(|| self.identity()).flatten();
        let has_mark = identity.map(|identity| commit.put(Table::Marks, KEY_STORE.into(), identity)).is_some();
        Ok(Guarded { has_fences: !owners.is_empty(), has_mark })
    }

    pub(super) fn note_outcome(&self, guarded: &Guarded, outcome: &Result<Position, CommitError>) {
        match outcome {
            Ok(_) if guarded.has_mark => self.is_marked.store(true, Relaxed),
            // This process may not have heard yet that the subject is forgotten, and would conflict again.
            Err(CommitError::Conflict) if guarded.has_fences => self.end_lease(),
            _ => {}
        }
    }
}
