//! The keys that the engine has fetched for one piece of the application's code, and how it lends them to that code.
//!
//! A handler is synchronous, and gets no argument for keys. So they are put into a thread-local scope for as long as it
//! runs. Code that must give the same result at every replay, such as `apply`, is never run in such a scope.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::sync::Arc;

use super::stored::{KeyId, TAG_BYTES};
use crate::domain::codec;
use crate::domain::tenant::Tenant;
use crate::{Error, Stored};

/// The first byte of a token. No text starts with it, so a token is never taken for a word.
const TOKEN: u8 = 0xFF;

/// Deterministic authenticated encryption under one key. A `body` is a tag and then the text.
pub(crate) trait Cipher: Send + Sync {
    fn seal(&self, context: &[u8], body: &mut [u8]);

    /// Returns false if `body` was not sealed with this key and this `context`.
    fn open(&self, context: &[u8], body: &mut [u8]) -> bool;
}

/// What the key store says of a subject.
#[derive(Clone)]
pub(crate) enum SubjectKey {
    Live(Arc<dyn Cipher>),
    Destroyed,
    /// The key cannot be had, for this reason. That fails only the code which reads one of the subject's values.
    Unusable(Error),
}

/// Some subjects' keys, and the key for one tenant's tokens. It is empty, and costs nothing, where there is no personal value.
#[derive(Clone, Default)]
pub(crate) struct Keys(Option<Arc<Fetched>>);

struct Fetched {
    subjects: BTreeMap<KeyId, SubjectKey>,
    token_key: Arc<dyn Cipher>,
    tenant: Tenant,
}

/// A keyed hash of a personal value or of one of its words. It stands for that in an index and among unique values.
pub(crate) type Token = Vec<u8>;

struct Scope {
    keys: Arc<Fetched>,
    /// Whether a value that is decoded or cloned keeps what it has opened to, so that it can be read outside the scope.
    reveals: bool,
    tokens: Vec<(Token, KeyId)>,
    /// Why a value could not be read. The result of the code is then thrown away.
    failure: Option<Error>,
}

thread_local! {
    static SCOPE: RefCell<Option<Scope>> = const { RefCell::new(None) };
    static ARE_WITHHELD: Cell<bool> = const { Cell::new(false) };
}

/// Puts the enclosing scope back, also after a panic.
struct Restore(Option<Scope>);

impl Drop for Restore {
    fn drop(&mut self) {
        SCOPE.set(self.0.take());
    }
}

/// Runs `code`, whose result is stored in the clear. So it can read no personal value, not even one that is new or revealed.
pub(crate) fn withhold<T>(code: impl FnOnce() -> T) -> T {
    struct Release(bool);

    impl Drop for Release {
        fn drop(&mut self) {
            ARE_WITHHELD.set(self.0);
        }
    }

    let _release = Release(ARE_WITHHELD.replace(true));
    code()
}

pub(super) fn are_withheld() -> bool {
    ARE_WITHHELD.get()
}

impl Keys {
    pub(crate) fn new(subjects: BTreeMap<KeyId, SubjectKey>, token_key: Arc<dyn Cipher>, tenant: Tenant) -> Self {
        Self(Some(Arc::new(Fetched { subjects, token_key, tenant })))
    }

    /// The keys of the scope that this thread is in.
    pub(crate) fn in_scope() -> Self {
        Self(SCOPE.with_borrow(|scope| scope.as_ref().map(|scope| scope.keys.clone())))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn of(&self, id: KeyId) -> Option<&SubjectKey> {
        self.0.as_ref()?.subjects.get(&id)
    }

    /// Fails if one of the keys cannot be had, for code that has no way to report that later.
    pub(crate) fn all_usable(self) -> Result<Self, Error> {
        match self.0.iter().flat_map(|keys| keys.subjects.values()).find(|key| matches!(key, SubjectKey::Unusable(_))) {
            Some(SubjectKey::Unusable(error)) => Err(error.clone()),
            _ => Ok(self),
        }
    }

    /// Runs `code`, which can read personal values meanwhile. It fails if that has met one which cannot be read.
    pub(crate) fn lend<T>(&self, code: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.enter(false, code).map(|(output, _)| output)
    }

    /// Like [`lend`](Self::lend), for a reader: the values that `code` decodes or clones can be read afterwards too.
    pub(crate) fn reveal<T>(&self, code: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.enter(true, code).map(|(output, _)| output)
    }

    pub(crate) fn decode<T: Stored>(&self, bytes: &[u8]) -> Result<T, Error> {
        self.reveal(|| codec::decode(bytes))
    }

    /// Like [`lend`](Self::lend), and also returns the tokens that `code` has made, each with its subject's key.
    pub(crate) fn with_tokens<T>(
        &self,
        code: impl FnOnce() -> Result<T, Error>,
    ) -> Result<(T, Vec<(Token, KeyId)>), Error> {
        self.enter(false, code)
    }

    fn enter<T>(
        &self,
        reveals: bool,
        code: impl FnOnce() -> Result<T, Error>,
    ) -> Result<(T, Vec<(Token, KeyId)>), Error> {
        let Some(keys) = self.0.clone() else { return Ok((code()?, Vec::new())) };
        let _restore = Restore(SCOPE.replace(Some(Scope { keys, reveals, tokens: Vec::new(), failure: None })));
        let output = code();
        let (failure, tokens) = SCOPE.take().map(|scope| (scope.failure, scope.tokens)).unwrap_or_default();
        failure.map_or(output, Err).map(|output| (output, tokens))
    }

    /// The token of an encoded value or a word.
    pub(crate) fn token(&self, value: &[u8]) -> Option<Token> {
        self.0.as_ref().map(|keys| keys.token(value))
    }
}

impl Fetched {
    /// The tag of a deterministic cipher is a keyed hash of the text.
    fn token(&self, value: &[u8]) -> Token {
        let mut body = [&[0; TAG_BYTES][..], value].concat();
        self.token_key.seal(&self.tenant.prefix(), &mut body);
        // Without zero bytes, a token is the same as a part of an index entry as it is alone.
        [TOKEN].into_iter().chain(body[..TAG_BYTES].iter().map(|byte| (*byte).max(1))).collect()
    }
}

/// What a sealed value holds.
pub(crate) enum Opened {
    /// Its CBOR, with padding.
    Value(Vec<u8>),
    Erased,
}

impl SubjectKey {
    pub(crate) fn open(&self, id: KeyId, body: &[u8]) -> Result<Opened, Error> {
        let mut body = body.to_vec();
        match self {
            Self::Live(key) if key.open(&id.0, &mut body) => Ok(Opened::Value(body.split_off(TAG_BYTES))),
            Self::Live(_) => {
                Err(Error::KeyStore(format!("the key {} does not open a value of its subject", hex::encode(id.0))))
            }
            Self::Destroyed => Ok(Opened::Erased),
            Self::Unusable(error) => Err(error.clone()),
        }
    }
}

/// Opens a sealed value with the keys in scope, or gives `None` if its key is not among them. A value that cannot be read
/// looks erased to the code, whose result is then thrown away.
pub(super) fn open(id: KeyId, body: &[u8]) -> Option<Opened> {
    let opened = SCOPE.with_borrow(|scope| Some(scope.as_ref()?.keys.subjects.get(&id)?.open(id, body)))?;
    Some(opened.unwrap_or_else(|error| {
        fail(error);
        Opened::Erased
    }))
}

/// Fails the code that runs in the scope, and returns whether there is one.
pub(super) fn fail(error: Error) -> bool {
    SCOPE.with_borrow_mut(|scope| scope.as_mut().map(|scope| _ = scope.failure.get_or_insert(error)).is_some())
}

pub(super) fn is_revealing() -> bool {
    SCOPE.with_borrow(|scope| scope.as_ref().is_some_and(|scope| scope.reveals))
}

/// Makes the token of `value`, which is from a value of the subject with the key `id`.
pub(super) fn token(id: KeyId, value: &[u8]) -> Option<Token> {
    SCOPE.with_borrow_mut(|scope| {
        let scope = scope.as_mut()?;
        let token = scope.keys.token(value);
        scope.tokens.push((token.clone(), id));
        Some(token)
    })
}

/// What holds keys only to be read with is equal whatever they are.
impl PartialEq for Keys {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Keys {}

impl Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
