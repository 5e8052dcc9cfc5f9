//! Why an identity does not take a message. A refusal holds no text, so making one needs no heap.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("witnesses are not supported")]
    Witnesses,
    #[error("delegation is not supported")]
    Delegation,
    #[error("weighted thresholds are not supported; use a number")]
    WeightedThreshold,
    #[error("a rotation that recovers from earlier interactions is not supported")]
    Recovery,
    #[error("the digest `d` is not that of the event")]
    WrongDigest,
    #[error("the prefix `i` is not derived from this inception")]
    WrongPrefix,
    #[error("the event belongs to another identity")]
    OtherIdentity,
    #[error("the log must begin with an inception at sn 0")]
    NotIncepted,
    #[error("the log has an event at sn {sn} already")]
    Taken { sn: u64 },
    #[error("the event has sn {found}, and the next is {expected}")]
    OutOfOrder { expected: u64, found: u64 },
    #[error("`p` is not the digest of the prior event")]
    WrongPrior,
    #[error("the identity has no next keys, so it takes no more events")]
    Abandoned,
    #[error("the identity takes no interactions (trait `EO`)")]
    EstablishmentOnly,
    #[error("a threshold of {threshold} does not fit {keys} keys")]
    ImpossibleThreshold { threshold: u64, keys: u64 },
    #[error("too few valid signatures: {valid} of the {needed} needed")]
    TooFewSignatures { valid: u64, needed: u64 },
    #[error("too few signers were committed to as next keys: {committed} of the {needed} needed")]
    NotCommitted { committed: u64, needed: u64 },
}
