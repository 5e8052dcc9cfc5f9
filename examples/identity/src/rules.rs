//! What makes a key event true. Nothing here uses the heap.

use crate::keri::{Establishment, Kind, MAX_KEYS, Message, PublicKey, Threshold};
use crate::refusal::Refusal;
use crate::state::KeyState;

/// What can be checked without the log.
pub fn check_alone(message: &Message) -> Result<(), Refusal> {
    match &message.kind {
        Kind::Delegated => return Err(Refusal::Delegation),
        Kind::Inception { keys, .. } | Kind::Rotation { keys, .. } => check_establishment(keys)?,
        Kind::Interaction { .. } => {}
    }
    require(message.addresses_itself(), Refusal::WrongDigest)
}

pub fn check_inception(message: &Message) -> Result<(), Refusal> {
    let (Kind::Inception { keys, anchors, .. }, 0) = (&message.kind, message.sn) else {
        return Err(Refusal::NotIncepted);
    };
    let prefix = message.prefix;
    let derived = match keys.keys.as_slice() {
        _ if prefix.is_digest() => prefix.as_str() == message.said.as_str(),
        [only] => prefix.as_str() == only.as_str() && (prefix.is_transferable() || keys.next.is_empty() && !anchors),
        _ => false,
    };
    require(derived, Refusal::WrongPrefix)?;
    signers(message, &keys.keys, keys.threshold).map(drop)
}

pub fn check_successor(state: &KeyState, message: &Message) -> Result<(), Refusal> {
    require(message.prefix == state.prefix, Refusal::OtherIdentity)?;
    let (sn, expected) = (message.sn, state.sn + 1);
    let (prior, rotation) = match &message.kind {
        Kind::Rotation { .. } if (state.established + 1..expected).contains(&sn) => return Err(Refusal::Recovery),
        Kind::Rotation { prior, keys } if sn >= expected => (prior, Some(keys)),
        Kind::Interaction { prior } if sn >= expected => (prior, None),
        _ => return Err(Refusal::Taken { sn: if sn < expected { sn } else { 0 } }),
    };
    require(!state.next.is_empty(), Refusal::Abandoned)?;
    require(sn == expected, Refusal::OutOfOrder { expected, found: sn })?;
    require(*prior == state.said, Refusal::WrongPrior)?;
    match rotation {
        Some(keys) => check_commitments(state, keys, &signers(message, &keys.keys, keys.threshold)?),
        None if state.establishment_only => Err(Refusal::EstablishmentOnly),
        None => signers(message, &state.keys, state.threshold).map(drop),
    }
}

fn check_establishment(keys: &Establishment) -> Result<(), Refusal> {
    require(!keys.witnessed, Refusal::Witnesses)?;
    count(keys.next_threshold)?;
    let (threshold, keys) = (count(keys.threshold)?, keys.keys.len() as u64);
    require((1..=keys).contains(&threshold), Refusal::ImpossibleThreshold { threshold, keys })
}

/// For each key: `None` if it has not signed, or else the place that it claims among the prior next keys.
type Signers = [Option<Option<usize>>; MAX_KEYS];

/// A key counts once, however often it signs. A bad signature does not spoil the good ones.
fn signers(message: &Message, keys: &[PublicKey], threshold: Threshold) -> Result<Signers, Refusal> {
    let mut signers = Signers::default();
    for signature in &message.signatures {
        if keys.get(signature.index).is_some_and(|key| key.signed(message.event(), signature)) {
            let claim = signers[signature.index].get_or_insert(None);
            *claim = claim.or(signature.prior_index);
        }
    }
    let (valid, needed) = (signers.iter().flatten().count() as u64, count(threshold)?);
    require(valid >= needed, Refusal::TooFewSignatures { valid, needed }).map(|()| signers)
}

/// Pre-rotation: enough of the signers must be keys whose digests the log already holds.
fn check_commitments(state: &KeyState, new: &Establishment, signers: &Signers) -> Result<(), Refusal> {
    let opened = state.next.iter().enumerate().filter(|(place, digest)| {
        let mut claimants = new.keys.iter().zip(signers).filter(|(_, claim)| **claim == Some(Some(*place)));
        claimants.any(|(key, _)| digest.is_of(&[key.as_str().as_bytes()]))
    });
    let (committed, needed) = (opened.count() as u64, count(state.next_threshold)?);
    // A threshold of zero would hand the identity to anyone.
    require(needed > 0, Refusal::ImpossibleThreshold { threshold: 0, keys: state.next.len() as u64 })?;
    require(committed >= needed, Refusal::NotCommitted { committed, needed })
}

fn count(threshold: Threshold) -> Result<u64, Refusal> {
    match threshold {
        Threshold::Count(count) => Ok(count),
        Threshold::Weighted => Err(Refusal::WeightedThreshold),
    }
}

fn require(holds: bool, refusal: Refusal) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(refusal) }
}
