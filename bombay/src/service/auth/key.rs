//! A key that verifies tokens. Making one checks that it can, since `jsonwebtoken` finds out only with each token.

use jsonwebtoken::crypto::{CryptoProvider, rust_crypto};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, DecodingKeyKind};

/// The lengths, in bytes, of the RSA moduli that a provider's keys may have.
const RSA_BYTES: std::ops::RangeInclusive<usize> = 256..=1_024;
const ED25519_BYTES: usize = 32;

#[derive(Clone)]
pub(super) struct VerifyingKey {
    pub(super) key: DecodingKey,
    /// The algorithms that the key is good for. There is at least one.
    pub(super) algorithms: Vec<Algorithm>,
}

/// `jsonwebtoken` does not choose a crypto provider by itself if another crate in the program has enabled the feature for
/// a second one, so one is installed here.
pub(in crate::service) fn provider() -> &'static CryptoProvider {
    let _ = rust_crypto::DEFAULT_PROVIDER.install_default();
    CryptoProvider::try_get_default().unwrap_or(&rust_crypto::DEFAULT_PROVIDER)
}

impl VerifyingKey {
    pub(super) fn new(key: DecodingKey) -> Result<Self, &'static str> {
        let provider = provider();
        let is_sound = match (key.family(), key.kind()) {
            (AlgorithmFamily::Rsa, DecodingKeyKind::SecretOrDer(der)) => {
                (provider.key_utils.rsa_pub_components_from_public_key)(der).is_ok()
            }
            (_, DecodingKeyKind::RsaModulusExponent { n, e }) => {
                RSA_BYTES.contains(&n.iter().skip_while(|byte| **byte == 0).count())
                    && e.last().is_some_and(|last| last % 2 == 1)
            }
            // `jsonwebtoken` panics on a shorter key, and takes the start of a longer one.
            (AlgorithmFamily::Ed, DecodingKeyKind::SecretOrDer(bytes)) => bytes.len() == ED25519_BYTES,
            _ => true,
        };
        let fits = |algorithm: &&Algorithm| is_sound && (provider.verifier_factory)(algorithm, &key).is_ok();
        let algorithms: Vec<_> = key.family().algorithms().iter().filter(fits).copied().collect();
        if algorithms.is_empty() {
            return Err("it can verify nothing; give the public half of an RSA, P-256, P-384 or Ed25519 key");
        }
        Ok(Self { key, algorithms })
    }

    pub(super) fn from_pem(pem: &[u8]) -> Result<Self, &'static str> {
        let readers = [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
        Self::new(
            readers.iter().find_map(|read| read(pem).ok()).ok_or("it is no RSA, EC or Ed25519 public key in PEM")?,
        )
    }
}
