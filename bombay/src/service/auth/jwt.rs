//! Bearer tokens that are JSON Web Tokens.

use std::fmt;
#[cfg(feature = "oidc")]
use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};

use super::claims::{self, ClaimPath, Claims};
use super::key::VerifyingKey;
use super::principal::Principal;
#[cfg(feature = "oidc")]
use super::provider::{Location, Provider};
use super::verified::VerifiedTokens;
use super::{AuthError, Authenticator, Credentials};
use crate::Error;
use crate::engine::time::clock::Clock;

/// The shortest secret that is accepted. A shorter one could be found by brute force from a single token.
const MIN_SECRET_BYTES: usize = 32;
const NOT_VALID: &str = "the token is not valid";

/// Authenticates by a JWT in `Authorization: Bearer`.
///
/// The claim `sub` is the principal's id. `scope` or `scp` lists its scopes, as a list or with spaces between them. Every
/// other claim that is a string becomes a [fact](Principal::fact) of the principal, and so does [a list](Principal::facts)
/// of strings. The claim `exp` is required. If the key cannot be used, the error is reported when the service starts. A
/// token that has been verified is remembered until it expires, so its signature is not checked for each request.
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
    keys: Result<Keys, Error>,
    issuer: Option<String>,
    audience: Option<String>,
    client: Option<String>,
    roles: Vec<ClaimPath>,
    verified: VerifiedTokens,
}

#[derive(Clone)]
enum Keys {
    Fixed {
        key: VerifyingKey,
        secret: Option<Vec<u8>>,
    },
    #[cfg(feature = "oidc")]
    Published(Arc<Provider>),
}

fn unusable(cause: impl fmt::Display) -> Error {
    Error::Invalid(format!("the key for tokens: {cause}"))
}

fn rejected(why: &str) -> AuthError {
    AuthError::Rejected(why.into())
}

impl Jwt {
    fn with(keys: Result<Keys, Error>) -> Self {
        Self { keys, issuer: None, audience: None, client: None, roles: Vec::new(), verified: VerifiedTokens::new() }
    }

    /// Accepts tokens that are signed with this shared secret, which must be at least 32 random bytes.
    ///
    /// See [`Jwt`] for an example.
    pub fn secret(secret: impl AsRef<[u8]>) -> Self {
        let (secret, length) = (secret.as_ref(), secret.as_ref().len());
        let key = if length < MIN_SECRET_BYTES {
            Err(unusable(format_args!(
                "a secret takes {MIN_SECRET_BYTES} or more random bytes, and this one has {length}"
            )))
        } else {
            DecodingKey::from_secret(secret).map_err(unusable).and_then(|key| VerifyingKey::new(key).map_err(unusable))
        };
        Self::with(key.map(|key| Keys::Fixed { key, secret: Some(secret.into()) }))
    }

    /// Like [`secret`](Self::secret), but reads the secret from the environment variable with this name.
    ///
    /// See [`Service`](crate::service::Service) for an example.
    pub fn secret_from_env(variable: &str) -> Self {
        match std::env::var_os(variable).filter(|secret| !secret.is_empty()) {
            Some(secret) => Self::secret(secret.as_encoded_bytes()),
            None => Self::with(Err(unusable(format_args!(
                "set {variable} to a secret of {MIN_SECRET_BYTES} or more random bytes"
            )))),
        }
    }

    /// Accepts tokens that someone else has signed. `pem` is the signer's RSA, P-256, P-384 or Ed25519 public key in PEM
    /// format.
    ///
    /// ```
    /// # use bombay::service::Jwt;
    /// # fn authenticator() -> std::io::Result<Jwt> {
    /// let pem = std::fs::read("issuer.pem")?;
    /// let jwt = Jwt::public_key(pem).issuer("https://id.bank.example").audience("loans");
    /// # Ok(jwt) }
    /// ```
    pub fn public_key(pem: impl AsRef<[u8]>) -> Self {
        Self::with(VerifyingKey::from_pem(pem.as_ref()).map(|key| Keys::Fixed { key, secret: None }).map_err(unusable))
    }

    /// Accepts the tokens of the OpenID provider whose issuer is this URL. Add [`audience`](Self::audience) or
    /// [`client_id`](Self::client_id), since a provider also signs tokens for others.
    ///
    /// The provider's keys are fetched when the service starts, which blocks for up to eight seconds and fails without
    /// them. They are fetched again when they are five minutes old, and when a token names a new one.
    ///
    /// ```no_run
    /// let jwt = bombay::service::Jwt::discover("https://id.bank.example/realms/staff")
    ///     .audience("loans")
    ///     .roles_at(["realm_access", "roles"]);
    /// ```
    #[cfg(feature = "oidc")]
    pub fn discover(issuer: impl Into<String>) -> Self {
        let issuer = issuer.into();
        Self::with(Ok(Keys::Published(Provider::new(Location::Issuer(issuer.clone()))))).issuer(issuer)
    }

    /// Like [`discover`](Self::discover), for a provider whose keys are at `url`, as a JWKS. Add its
    /// [`issuer`](Self::issuer) too.
    ///
    /// ```no_run
    /// let jwt = bombay::service::Jwt::jwks("https://id.bank.example/keys.json")
    ///     .issuer("https://id.bank.example")
    ///     .client_id("loans-desk");
    /// ```
    #[cfg(feature = "oidc")]
    pub fn jwks(url: impl Into<String>) -> Self {
        Self::with(Ok(Keys::Published(Provider::new(Location::Jwks(url.into())))))
    }

    /// Accepts only tokens whose `iss` claim is `issuer`.
    ///
    /// See [`public_key`](Self::public_key) for an example.
    pub fn issuer(self, issuer: impl Into<String>) -> Self {
        Self { issuer: Some(issuer.into()), verified: VerifiedTokens::new(), ..self }
    }

    /// Accepts only tokens whose `aud` claim names `audience`. If this is not called, every token that names an
    /// audience is rejected.
    ///
    /// See [`public_key`](Self::public_key) for an example.
    pub fn audience(self, audience: impl Into<String>) -> Self {
        Self { audience: Some(audience.into()), verified: VerifiedTokens::new(), ..self }
    }

    /// Accepts only tokens that were given to this client, by their `client_id`, `azp` or `cid` claim. Cognito's access
    /// tokens have this in place of an audience.
    pub fn client_id(self, client: impl Into<String>) -> Self {
        Self { client: Some(client.into()), verified: VerifiedTokens::new(), ..self }
    }

    /// Takes the principal's scopes from the claim at `path`, such as `["realm_access", "roles"]`, and no longer from
    /// `scope` and `scp`, which a client can often ask for. Each call adds a claim.
    pub fn roles_at(mut self, path: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.roles.push(path.into_iter().map(Into::into).collect());
        Self { verified: VerifiedTokens::new(), ..self }
    }

    fn keys(&self) -> Result<&Keys, Error> {
        self.keys.as_ref().map_err(Error::clone)
    }

    fn validation(&self, key: &VerifyingKey) -> Validation {
        let mut validation = Validation::new_for_family(key.key.family());
        (validation.algorithms, validation.validate_nbf) = (key.algorithms.clone(), true);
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

    /// Verifies `token` with the first of `keys` that has signed it.
    fn verify<'a>(
        &self,
        token: &str,
        keys: impl IntoIterator<Item = &'a VerifyingKey>,
    ) -> Result<Principal, AuthError> {
        let mut tries =
            keys.into_iter().map(|key| jsonwebtoken::decode::<Claims>(token, &key.key, &self.validation(key)));
        let is_other_key = |kind: &ErrorKind| matches!(kind, ErrorKind::InvalidSignature | ErrorKind::InvalidAlgorithm);
        let decoded = tries.find(|decoded| !decoded.as_ref().is_err_and(|error| is_other_key(error.kind())));
        let decoded = decoded.ok_or_else(|| rejected(NOT_VALID))?.map_err(|error| match error.kind() {
            ErrorKind::ExpiredSignature => rejected("the token has expired"),
            ErrorKind::ImmatureSignature => rejected("the token is not valid yet"),
            ErrorKind::InvalidIssuer | ErrorKind::InvalidAudience => {
                rejected("the token has another issuer or audience")
            }
            ErrorKind::MissingRequiredClaim(claim) => rejected(&format!("the token has no `{claim}`")),
            _ => rejected(NOT_VALID),
        })?;
        if self.client.as_deref().is_some_and(|client| decoded.claims.client() != Some(client)) {
            return Err(rejected("the token was given to another client"));
        }
        Ok(decoded.claims.into_principal(&self.roles))
    }

    #[cfg(feature = "oidc")]
    async fn verify_published(&self, token: &str, provider: &Arc<Provider>) -> Result<Principal, AuthError> {
        let mut keys = provider.keys().await?;
        let kid = jsonwebtoken::decode_header(token).map_err(|_| rejected(NOT_VALID))?.kid;
        if keys.named(kid.as_deref()).next().is_none() {
            keys = provider.newest_keys().await?;
        }
        let verify = || self.verify(token, keys.named(kid.as_deref()));
        self.verified.get_or_verify(token, keys.fingerprint, Clock::Platform.now(), verify)
    }
}

impl Authenticator for Jwt {
    async fn authenticate(&self, credentials: &Credentials) -> Result<Principal, AuthError> {
        let token = credentials.bearer().ok_or_else(|| rejected("send a token as `Authorization: Bearer`"))?;
        match self.keys()? {
            Keys::Fixed { key, .. } => {
                self.verified.get_or_verify(token, 0, Clock::Platform.now(), || self.verify(token, [key]))
            }
            #[cfg(feature = "oidc")]
            Keys::Published(provider) => Box::pin(self.verify_published(token, provider)).await,
        }
    }

    /// Signs a token for `principal`. Fails unless this `Jwt` was made from a secret, since a public key cannot sign.
    fn sign(&self, principal: &Principal, valid_for: Duration) -> Result<String, Error> {
        let Keys::Fixed { secret: Some(secret), .. } = self.keys()? else {
            return Err(unusable("a public key cannot sign"));
        };
        let mut claims = claims::of(principal, (Clock::Platform.now() + valid_for).min(principal.expires), &self.roles);
        let own = [("iss", &self.issuer), ("aud", &self.audience), ("client_id", &self.client)];
        claims.extend(own.into_iter().filter_map(|(name, value)| Some((name.into(), value.clone()?.into()))));
        claims.extend(principal.claims.iter().flat_map(|added| serde_json::Map::clone(added)));
        let key = EncodingKey::from_secret(secret).map_err(unusable)?;
        jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &key).map_err(unusable)
    }

    fn check(&self) -> Result<(), Error> {
        match self.keys()? {
            Keys::Fixed { .. } => Ok(()),
            #[cfg(feature = "oidc")]
            Keys::Published(_) if self.audience.is_none() && self.client.is_none() => {
                Err(unusable("a provider signs tokens for other services too; add `audience` or `client_id`"))
            }
            #[cfg(feature = "oidc")]
            Keys::Published(_) if self.issuer.is_none() => {
                Err(unusable("a provider may sign with the same keys for other issuers; add `issuer`"))
            }
            #[cfg(feature = "oidc")]
            Keys::Published(provider) => provider.fetch().map(drop),
        }
    }
}

// `Debug` is not derived, so that the key stays out of logs.
impl fmt::Debug for Jwt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jwt").field("issuer", &self.issuer).field("audience", &self.audience).finish_non_exhaustive()
    }
}
