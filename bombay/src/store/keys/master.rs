//! The master key, under which every subject's key is stored.

use std::fmt;
use std::path::Path;

use bombay_runtime::BoxError;
use bombay_runtime::platform::BoxFuture;
use sha2::{Digest, Sha512};
use zeroize::Zeroizing;

use super::cipher::{KEY_BYTES, Key};
use crate::Error;
use crate::domain::personal::keys::Cipher;
use crate::domain::personal::stored::TAG_BYTES;

/// Encrypts and decrypts subjects' keys under a master key. [`MasterKey`] holds that in the process; implement this
/// trait to leave it with a key service, such as a KMS or a vault.
///
/// It is called once for each new subject, and each time that a key is needed which is not in memory. `context` names
/// the key. Pass it on as associated data, if the service takes any.
///
/// ```
/// # use bombay::{BoxError, personal::KeyService};
/// # struct Client;
/// # impl Client {
/// #     async fn encrypt(&self, _: &[u8], _: &[u8]) -> std::io::Result<Vec<u8>> { unimplemented!() }
/// #     async fn decrypt(&self, _: &[u8], _: &[u8]) -> std::io::Result<Option<Vec<u8>>> { unimplemented!() }
/// # }
/// struct Vault(Client);
///
/// impl KeyService for Vault {
///     async fn wrap(&self, context: &[u8], key: &[u8]) -> Result<Vec<u8>, BoxError> {
///         Ok(self.0.encrypt(context, key).await?)
///     }
///     async fn unwrap(&self, context: &[u8], wrapped: &[u8]) -> Result<Option<Vec<u8>>, BoxError> {
///         Ok(self.0.decrypt(context, wrapped).await?)
///     }
/// }
/// ```
#[doc(alias = "kms")]
pub trait KeyService: Send + Sync + 'static {
    /// Encrypts `key` under the present master key. The result may take up to 448 bytes.
    fn wrap(&self, context: &[u8], key: &[u8]) -> impl Future<Output = Result<Vec<u8>, BoxError>> + Send;

    /// Decrypts what [`wrap`](Self::wrap) has made, under the present master key or a former one. It gives `None` if
    /// none of them opens it, and an error if the service cannot be reached.
    fn unwrap(&self, context: &[u8], wrapped: &[u8]) -> impl Future<Output = Result<Option<Vec<u8>>, BoxError>> + Send;
}

pub(super) trait DynKeyService: Send + Sync {
    fn dyn_wrap<'a>(&'a self, context: &'a [u8], key: &'a [u8]) -> BoxFuture<'a, Result<Vec<u8>, BoxError>>;

    fn dyn_unwrap<'a>(
        &'a self,
        context: &'a [u8],
        wrapped: &'a [u8],
    ) -> BoxFuture<'a, Result<Option<Vec<u8>>, BoxError>>;
}

impl<S: KeyService> DynKeyService for S {
    fn dyn_wrap<'a>(&'a self, context: &'a [u8], key: &'a [u8]) -> BoxFuture<'a, Result<Vec<u8>, BoxError>> {
        Box::pin(self.wrap(context, key))
    }

    fn dyn_unwrap<'a>(
        &'a self,
        context: &'a [u8],
        wrapped: &'a [u8],
    ) -> BoxFuture<'a, Result<Option<Vec<u8>>, BoxError>> {
        Box::pin(self.unwrap(context, wrapped))
    }
}

/// A master key as 64 hexadecimal digits, such as `openssl rand -hex 32` prints. During a rotation, further keys follow
/// it after commas or on lines of their own. The first wraps, and all of them unwrap.
///
/// ```
/// let master: bombay::personal::MasterKey = "07".repeat(32).parse()?;
/// # Ok::<(), bombay::Error>(())
/// ```
#[derive(Clone)]
pub struct MasterKey {
    present: Key,
    others: Vec<Key>,
}

impl MasterKey {
    /// Reads the environment variable `name`.
    pub fn from_env(name: &str) -> Result<Self, Error> {
        Self::read(std::env::var(name), &format!("the variable {name}"))
    }

    /// Reads a file, such as a mounted secret.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read(std::fs::read_to_string(&path), &format!("the file {}", path.as_ref().display()))
    }

    pub(super) fn for_memory() -> Self {
        Self { present: Key(Zeroizing::new([0; KEY_BYTES])), others: Vec::new() }
    }

    fn read(text: Result<String, impl fmt::Display>, source: &str) -> Result<Self, Error> {
        let text =
            Zeroizing::new(text.map_err(|cause| Error::KeyStore(format!("no master key in {source}: {cause}")))?);
        let expand = |digits: &str| {
            let mut bytes = Zeroizing::new([0; 32]);
            hex::decode_to_slice(digits, &mut *bytes).ok()?;
            Some(Key(Zeroizing::new(Sha512::digest(*bytes).into())))
        };
        let parts = text.split(|mark: char| mark.is_whitespace() || [',', '\u{FEFF}'].contains(&mark));
        match parts.filter(|part| !part.is_empty()).map(expand).collect::<Option<Vec<_>>>().as_deref() {
            Some([present, others @ ..]) => Ok(Self { present: present.clone(), others: others.into() }),
            _ => Err(Error::KeyStore(format!(
                "a master key is 64 hexadecimal digits, and {source} holds something else; `openssl rand -hex 32` makes one"
            ))),
        }
    }
}

impl std::str::FromStr for MasterKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::read(Ok::<_, Error>(text.into()), "the text")
    }
}

impl KeyService for MasterKey {
    async fn wrap(&self, context: &[u8], key: &[u8]) -> Result<Vec<u8>, BoxError> {
        let mut body = [&[0; TAG_BYTES], key].concat();
        self.present.seal(context, &mut body);
        Ok(body)
    }

    async fn unwrap(&self, context: &[u8], wrapped: &[u8]) -> Result<Option<Vec<u8>>, BoxError> {
        let mut body = Zeroizing::new(wrapped.to_vec());
        let opens = [&self.present].into_iter().chain(&self.others).any(|master| master.open(context, &mut body));
        Ok(opens.then(|| body[TAG_BYTES..].to_vec()))
    }
}

impl fmt::Debug for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MasterKey(..)")
    }
}
