//! The keys of an identity provider, which it publishes as a JWKS and replaces from time to time.

use std::sync::Arc;
use std::time::Duration;

use bombay_runtime::platform::Mutex;
use jsonwebtoken::jwk::{Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep_until};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use xxhash_rust::xxh3::xxh3_64;

use super::key::VerifyingKey;
use crate::Error;

/// The keys are fetched again when they are this old, so that one which was withdrawn stops working.
const MAX_AGE: Duration = Duration::from_secs(300);
/// If that fails, the old keys go on serving, and the next try is this much later.
const RETRY_DELAY: Duration = Duration::from_secs(30);
/// The least time between two fetches. Anybody can send a token with an unknown key, and so ask for one.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_DOCUMENT_BYTES: u64 = 1 << 20;
const MAX_KEYS: usize = 100;

/// Where the keys are.
pub(super) enum Location {
    /// The issuer's OpenID configuration says.
    Issuer(String),
    Jwks(String),
}

pub(super) struct KeySet {
    /// Each key with its `kid`.
    keys: Vec<(Option<String>, VerifyingKey)>,
    /// Changes with the keys, so that a token which was verified by others is verified again.
    pub(super) fingerprint: u64,
}

impl KeySet {
    /// The keys that may have signed a token with this `kid`.
    pub(super) fn named<'a>(&'a self, kid: Option<&'a str>) -> impl Iterator<Item = &'a VerifyingKey> {
        self.keys
            .iter()
            .filter(move |(own, _)| kid.zip(own.as_deref()).is_none_or(|(kid, own)| kid == own))
            .map(|(_, key)| key)
    }
}

pub(super) struct Provider {
    location: Location,
    /// The last keys that were fetched, and when to fetch them again.
    known: Mutex<Option<(Arc<KeySet>, Instant)>>,
    /// When the last fetch began, and how it ended. It is locked during a fetch.
    last_fetch: Arc<tokio::sync::Mutex<LastFetch>>,
}

type LastFetch = Option<(Instant, Result<Arc<KeySet>, Error>)>;

impl Provider {
    pub(super) fn new(location: Location) -> Arc<Self> {
        Arc::new(Self { location, known: Mutex::default(), last_fetch: Arc::default() })
    }

    /// The present keys. If those are old, one caller waits for new ones, and the others go on with the old.
    pub(super) async fn keys(self: &Arc<Self>) -> Result<Arc<KeySet>, Error> {
        let Some((keys, stale_at)) = self.known.lock().clone() else { return self.newest_keys().await };
        match (Instant::now() >= stale_at).then(|| self.last_fetch.clone().try_lock_owned()) {
            Some(Ok(turn)) => Ok(self.fetch_in_turn(turn).await.unwrap_or(keys)),
            _ => Ok(keys),
        }
    }

    /// The keys from a fetch that begins after this call. Callers who wait together share one.
    pub(super) async fn newest_keys(self: &Arc<Self>) -> Result<Arc<KeySet>, Error> {
        let asked = Instant::now();
        let turn = self.last_fetch.clone().lock_owned().await;
        match &*turn {
            Some((began, fetched)) if *began >= asked => return fetched.clone(),
            Some((began, _)) => sleep_until(*began + MIN_INTERVAL).await,
            None => {}
        }
        self.fetch_in_turn(turn).await
    }

    /// The fetch keeps the turn until it ends, even if its caller has gone.
    async fn fetch_in_turn(self: &Arc<Self>, mut turn: OwnedMutexGuard<LastFetch>) -> Result<Arc<KeySet>, Error> {
        let (provider, began) = (self.clone(), Instant::now());
        let fetching = tokio::task::spawn_blocking(move || {
            let fetched =
                provider.fetch().inspect_err(|error| tracing::warn!(%error, "the keys for tokens were not renewed"));
            turn.insert((began, fetched)).1.clone()
        });
        fetching.await.map_err(|_| Error::ShutDown)?
    }

    /// Fetches the keys on this thread.
    pub(super) fn fetch(&self) -> Result<Arc<KeySet>, Error> {
        let fetched =
            self.download().map(Arc::new).map_err(|why| Error::Invalid(format!("the keys for tokens: {why}")));
        let mut known = self.known.lock();
        *known = match (&fetched, known.take()) {
            (Ok(keys), _) => Some((keys.clone(), Instant::now() + MAX_AGE)),
            (Err(_), old) => old.map(|(keys, stale_at)| (keys, stale_at.max(Instant::now() + RETRY_DELAY))),
        };
        fetched
    }

    fn download(&self) -> Result<KeySet, String> {
        #[derive(Deserialize)]
        struct Configuration {
            issuer: String,
            jwks_uri: String,
        }
        #[derive(Deserialize)]
        struct Jwks {
            keys: Vec<serde_json::Value>,
        }

        let (Location::Issuer(given) | Location::Jwks(given)) = &self.location;
        let agent = agent(!given.starts_with("http://"));
        let url = match &self.location {
            Location::Jwks(url) => url.clone(),
            Location::Issuer(issuer) => {
                let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
                let Configuration { issuer: own, jwks_uri } = get(&agent, &url)?;
                (own == *issuer)
                    .then_some(jwks_uri)
                    .ok_or_else(|| format!("the issuer calls itself {own:.256?}; give exactly that"))?
            }
        };
        let Jwks { keys } = get(&agent, &url)?;
        // A provider also lists keys for encryption, and may list some of a kind that is not known here.
        let usable: Vec<_> =
            keys.iter().filter_map(|key| for_signatures(&Jwk::deserialize(key).ok()?)).take(MAX_KEYS).collect();
        // Later on, a list without a key withdraws those from before.
        if usable.is_empty() && self.known.lock().is_none() {
            return Err(format!("{url} has no key for signatures: RSA of 2,048 bits or more, P-256, P-384 or Ed25519"));
        }
        Ok(KeySet { keys: usable, fingerprint: xxh3_64(serde_json::Value::from(keys).to_string().as_bytes()) })
    }
}

fn for_signatures(jwk: &Jwk) -> Option<(Option<String>, VerifyingKey)> {
    let is_for_signatures =
        jwk.common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature)
            && jwk.common.key_operations.as_ref().is_none_or(|all| all.contains(&KeyOperations::Verify));
    // With a published secret anybody could sign.
    let key =
        DecodingKey::from_jwk(jwk).ok().filter(|key| is_for_signatures && key.family() != AlgorithmFamily::Hmac)?;
    let mut key = VerifyingKey::new(key).ok()?;
    if let Some(only) = jwk.common.key_algorithm {
        key.algorithms.retain(|algorithm| Algorithm::try_from(only).is_ok_and(|only| only == *algorithm));
    }
    (!key.algorithms.is_empty()).then(|| (jwk.common.key_id.clone(), key))
}

/// A client that trusts the system's authorities. If it `needs_tls`, no document or redirect can lead it to plain HTTP.
fn agent(needs_tls: bool) -> ureq::Agent {
    let roots = rustls_native_certs::load_native_certs().certs;
    #[allow(deprecated, reason = "the other provider, which is post-quantum, takes minutes of C to build")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::from(roots.iter().map(|root| Certificate::from_der(root).to_owned())))
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .https_only(needs_tls)
        .timeout_global(Some(FETCH_TIMEOUT))
        .build()
        .into()
}

fn get<T: DeserializeOwned>(agent: &ureq::Agent, url: &str) -> Result<T, String> {
    let body = agent
        .get(url)
        .call()
        .and_then(|mut response| response.body_mut().with_config().limit(MAX_DOCUMENT_BYTES).read_to_vec());
    let body = body.map_err(|cause| format!("cannot fetch {url}: {cause}"))?;
    serde_json::from_slice(&body).map_err(|cause| format!("cannot read {url}: {cause}"))
}
