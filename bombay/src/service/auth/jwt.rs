//! Bearer tokens that are JSON Web Tokens.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use jsonwebtoken::crypto::{CryptoProvider, rust_crypto};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::principal::Principal;
use super::verified::VerifiedTokens;
use super::{AuthError, Authenticator, Credentials};
use crate::engine::time::clock::Clock;
use crate::{Error, Timestamp};

/// The shortest secret that is accepted. A shorter one could be found by brute force from a single token.
const MIN_SECRET_BYTES: usize = 32;

/// Authenticates by a JWT in `Authorization: Bearer`.
///
/// The claim `sub` is the principal's id, and `scope` lists its scopes with spaces between them. Every other claim that
/// is a string becomes a [fact](Principal::fact) of the principal. The claim `exp` is required. If the secret or public
/// key cannot be used, the error is reported when the service starts. A token that has been verified is remembered until
/// it expires, so its signature is not checked for each request.
///
/// ```
/// use bombay::service::{Authenticator, Jwt, Principal};
/// use std::time::Duration;
///
/// let jwt = Jwt::secret("thirty-two or more random bytes!");
/// let token = jwt.sign(&Principal::new("desk-1").with_scope("fines:write"), Duration::from_hours(8))?;
/// # Ok::<(), bombay::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Jwt {
    key: Result<Key, Error>,
    issuer: Option<String>,
    audience: Option<String>,
    verified: VerifiedTokens,
}

#[derive(Clone)]
struct Key {
    verifying: DecodingKey,
    secret: Option<Vec<u8>>,
}

#[derive(Serialize, Deserialize)]
struct Claims {
    sub: String,
    exp: serde_json::Number,
    #[serde(default)]
    scope: String,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

fn unusable(cause: impl fmt::Display) -> Error {
    Error::Invalid(format!("the key for tokens: {cause}"))
}

fn rejected(why: &str) -> AuthError {
    AuthError::Rejected(why.into())
}

impl Jwt {
    fn with(key: Result<Key, Error>) -> Self {
        // `jsonwebtoken` does not choose a crypto provider by itself if another crate in the program has enabled the
        // feature for a second provider, so one is installed here.
        if CryptoProvider::try_get_default().is_none() {
            let _ = rust_crypto::DEFAULT_PROVIDER.install_default();
        }
        Self { key, issuer: None, audience: None, verified: VerifiedTokens::new() }
    }

    /// Accepts tokens that are signed with this shared secret, which must be at least 32 random bytes.
    pub fn secret(secret: impl AsRef<[u8]>) -> Self {
        let secret = secret.as_ref();
        let verifying = if secret.len() < MIN_SECRET_BYTES {
            Err(unusable(format_args!(
                "a secret takes {MIN_SECRET_BYTES} or more random bytes, and this one has {}",
                secret.len()
            )))
        } else {
            DecodingKey::from_secret(secret).map_err(unusable)
        };
        Self::with(verifying.map(|verifying| Key { verifying, secret: Some(secret.into()) }))
    }

    /// Like [`secret`](Self::secret), but reads the secret from the environment variable with this name.
    pub fn secret_from_env(variable: &str) -> Self {
        match std::env::var_os(variable).filter(|secret| !secret.is_empty()) {
            Some(secret) => Self::secret(secret.as_encoded_bytes()),
            None => Self::with(Err(unusable(format_args!(
                "set {variable} to a secret of {MIN_SECRET_BYTES} or more random bytes"
            )))),
        }
    }

    /// Accepts tokens that someone else, such as an identity provider, has signed. `pem` is the signer's RSA, EC or
    /// Ed25519 public key in PEM format.
    pub fn public_key(pem: impl AsRef<[u8]>) -> Self {
        let readers = [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
        let key =
            readers.iter().find_map(|read| read(pem.as_ref()).ok()).map(|verifying| Key { verifying, secret: None });
        Self::with(key.ok_or_else(|| unusable("it is no RSA, EC or Ed25519 public key in PEM")))
    }

    /// Accepts only tokens whose `iss` claim is `issuer`.
    pub fn issuer(self, issuer: impl Into<String>) -> Self {
        Self { issuer: Some(issuer.into()), verified: VerifiedTokens::new(), ..self }
    }

    /// Accepts only tokens whose `aud` claim names `audience`. If this is not called, every token that names an
    /// audience is rejected.
    pub fn audience(self, audience: impl Into<String>) -> Self {
        Self { audience: Some(audience.into()), verified: VerifiedTokens::new(), ..self }
    }

    fn key(&self) -> Result<&Key, Error> {
        self.key.as_ref().map_err(Error::clone)
    }

    fn validation(&self, family: AlgorithmFamily) -> Validation {
        let mut validation = Validation::new_for_family(family);
        validation.validate_nbf = true;
        if let Some(issuer) = &self.issuer {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".into());
        }
        if let Some(audience) = &self.audience {
            validation.set_audience(&[audience]);
            validation.required_spec_claims.insert("aud".into());
        }
        validation
    }

    fn verify(&self, token: &str) -> Result<Principal, AuthError> {
        let key = &self.key()?.verifying;
        let decoded = jsonwebtoken::decode::<Claims>(token, key, &self.validation(key.family()));
        let Claims { sub, exp, scope, others } = decoded
            .map_err(|error| match error.kind() {
                ErrorKind::ExpiredSignature => rejected("the token has expired"),
                ErrorKind::ImmatureSignature => rejected("the token is not valid yet"),
                ErrorKind::InvalidIssuer | ErrorKind::InvalidAudience => {
                    rejected("the token has another issuer or audience")
                }
                _ => rejected("the token is not valid"),
            })?
            .claims;
        let expires = Timestamp::from_unix_micros((exp.as_f64().unwrap_or_default() * 1e6) as i64);
        let principal = scope.split_whitespace().fold(Principal::new(sub).until(expires), Principal::with_scope);
        let facts = others.iter().filter_map(|(name, value)| Some((name, value.as_str()?)));
        Ok(facts.fold(principal, |principal, (name, value)| principal.with_fact(name, value)))
    }
}

impl Authenticator for Jwt {
    async fn authenticate(&self, credentials: &Credentials) -> Result<Principal, AuthError> {
        let token = credentials.bearer().ok_or_else(|| rejected("send a token as `Authorization: Bearer`"))?;
        self.verified.get_or_verify(token, Clock::Platform.now(), || self.verify(token))
    }

    /// Signs a token for `principal`. Fails unless this `Jwt` was made from a secret, since a public key cannot sign.
    fn sign(&self, principal: &Principal, valid_for: Duration) -> Result<String, Error> {
        let secret = self.key()?.secret.as_ref().ok_or_else(|| unusable("a public key cannot sign"))?;
        let mut others = BTreeMap::clone(&principal.facts);
        others.retain(|name, _| !["sub", "exp", "scope"].contains(&name.as_str()));
        others.extend(self.issuer.clone().map(|issuer| ("iss".into(), issuer)));
        others.extend(self.audience.clone().map(|audience| ("aud".into(), audience)));
        let claims = Claims {
            sub: principal.id().into(),
            exp: (Clock::Platform.now() + valid_for)
                .min(principal.expires)
                .since(Timestamp::UNIX_EPOCH)
                .as_secs()
                .into(),
            scope: principal.scopes.iter().map(String::as_str).collect::<Vec<_>>().join(" "),
            others: others.into_iter().map(|(name, value)| (name, value.into())).collect(),
        };
        jsonwebtoken::encode(
            &Header::new(Algorithm::HS256),
            &claims,
            &EncodingKey::from_secret(secret).map_err(unusable)?,
        )
        .map_err(unusable)
    }

    fn check(&self) -> Result<(), Error> {
        self.key().map(drop)
    }
}

// `Debug` is not derived, so that the key stays out of logs.
impl fmt::Debug for Jwt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jwt").field("issuer", &self.issuer).field("audience", &self.audience).finish_non_exhaustive()
    }
}
