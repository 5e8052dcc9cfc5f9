//! Keys, digests and prefixes. Each is 44 characters of base64, of which the first names the algorithm.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use arrayvec::ArrayString;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ed25519_dalek::VerifyingKey;
use serde::{Deserialize, Serialize};

use super::{Malformed, Signature};

pub(super) const LENGTH: usize = 44;

/// The `N` bytes after a code. The code's last characters stand where zeros pad the bytes to a multiple of three.
pub(super) fn decode<const N: usize>(after_code: &str) -> Option<[u8; N]> {
    let pad = (3 - N % 3) % 3;
    let (mut text, mut bytes) = ([b'A'; 88], [0; 66]);
    let text = text.get_mut(..pad + after_code.len())?;
    text[pad..].copy_from_slice(after_code.as_bytes());
    let length = BASE64.decode_slice(text, &mut bytes).ok()?;
    let (zeros, raw) = bytes[..length].split_at_checked(pad)?;
    raw.try_into().ok().filter(|_| zeros.iter().all(|byte| *byte == 0))
}

macro_rules! primitive {
    ($(#[$doc:meta])* $name:ident, $codes:expr, $expected:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(ArrayString<LENGTH>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = Malformed;

            fn try_from(text: String) -> Result<Self, Malformed> {
                let valid = text.strip_prefix($codes).and_then(decode::<32>).and(ArrayString::from(&text).ok());
                valid.map(Self).ok_or_else(|| Malformed::Primitive { text: text.chars().take(64).collect(), expected: $expected })
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

primitive! {
    /// A Blake3-256 digest.
    Digest, ['E'], "a Blake3-256 digest (`E` and 43 more characters)"
}

primitive! {
    /// An Ed25519 public key.
    PublicKey, ['D', 'B'], "an Ed25519 key (`D` or `B` and 43 more characters)"
}

primitive! {
    /// An identity's name for life: the digest of its inception, or its one first key.
    Prefix, ['E', 'D', 'B'], "a prefix (`E`, `D` or `B` and 43 more characters)"
}

impl Digest {
    /// Whether this is the digest of `parts`, one after the other.
    pub fn is_of(&self, parts: &[&[u8]]) -> bool {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(part);
        }
        decode::<32>(&self.0[1..]).is_some_and(|digest| hasher.finalize() == digest)
    }
}

impl PublicKey {
    /// Strict, as libsodium is: a key of small order signs nothing.
    pub fn signed(&self, event: &str, signature: &Signature) -> bool {
        let key = decode(&self.0[1..]).and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok());
        key.is_some_and(|key| key.verify_strict(event.as_bytes(), &signature.bytes.into()).is_ok())
    }
}

impl Prefix {
    pub fn is_digest(&self) -> bool {
        self.0.starts_with('E')
    }

    /// Whether control may ever pass to other keys.
    pub fn is_transferable(&self) -> bool {
        !self.0.starts_with('B')
    }
}

impl bombay::Key for Prefix {
    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.0.as_bytes());
    }

    fn read(bytes: &[u8]) -> Option<Self> {
        <String as bombay::Key>::read(bytes)?.try_into().ok()
    }

    fn text(&self) -> String {
        self.as_str().into()
    }

    fn parse(text: &str) -> Option<Self> {
        Self::read(text.as_bytes())
    }
}
