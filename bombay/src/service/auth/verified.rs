//! Remembers the principals of tokens that have been verified, since a client sends the same token with every request.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use sha2::{Digest, Sha256};

use super::AuthError;
use super::principal::Principal;
use crate::Timestamp;

/// The memory of all remembered principals. Past it, those that are used least are forgotten.
const CACHE_BYTES: u64 = 4 << 20;
const EXPECTED_TOKENS: usize = 1_024;
/// What an entry takes beside its strings, and what each string takes beside its text.
const ENTRY_BYTES: usize = 1_024;
const STRING_BYTES: usize = 64;

/// A token is known only by its hash. So no token stays in memory, and the time that a lookup takes reveals nothing of one.
type TokenHash = [u8; 32];

#[derive(Clone)]
pub(super) struct VerifiedTokens(Arc<Cache<TokenHash, Principal, ByMemory>>);

#[derive(Clone)]
struct ByMemory;

impl Weighter<TokenHash, Principal> for ByMemory {
    fn weight(&self, _: &TokenHash, principal: &Principal) -> u64 {
        let strings = principal.scopes.iter().chain(principal.facts.keys()).chain(principal.facts.values());
        (ENTRY_BYTES + principal.id().len() + strings.map(|text| STRING_BYTES + text.len()).sum::<usize>()) as u64
    }
}

impl VerifiedTokens {
    pub(super) fn new() -> Self {
        Self(Arc::new(Cache::with_weighter(EXPECTED_TOKENS, CACHE_BYTES, ByMemory)))
    }

    /// `keys` is a fingerprint of the keys that are trusted now. A token that was verified under others is verified again.
    ///
    /// A token that is rejected is not remembered, so nobody who lacks a valid one can push others out.
    pub(super) fn get_or_verify(
        &self,
        token: &str,
        keys: u64,
        now: Timestamp,
        verify: impl FnOnce() -> Result<Principal, AuthError>,
    ) -> Result<Principal, AuthError> {
        let hash: TokenHash = Sha256::new().chain_update(keys.to_be_bytes()).chain_update(token).finalize().into();
        match self.0.get(&hash) {
            Some(principal) if now < principal.expires => Ok(principal),
            _ => verify().inspect(|principal| self.0.insert(hash, principal.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_verified_once_until_it_expires_and_the_cache_keeps_its_bound() {
        let (tokens, at) = (VerifiedTokens::new(), Timestamp::from_unix_micros);
        let is_verified = |token: &str, now| {
            let mut is_called = false;
            let verify = || {
                is_called = true;
                Ok(Principal::new(token).with_scope("x".repeat(1_000)).until(at(10)))
            };
            assert_eq!(tokens.get_or_verify(token, 0, at(now), verify).unwrap().id(), token);
            is_called
        };
        assert_eq!(
            [("a", 0), ("a", 9), ("b", 9), ("a", 10)].map(|(token, now)| is_verified(token, now)),
            [true, false, true, true]
        );
        assert!((0..10_000).all(|number| is_verified(&number.to_string(), 0)));
        assert!((1_000..=CACHE_BYTES as usize / 2_000).contains(&tokens.0.len()), "{}", tokens.0.len());
    }
}
