//! Who controls an identity after its latest event.

use serde::Serialize;

use crate::keri::{Digest, Establishment, Kind, List, Message, Prefix, PublicKey, Threshold};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct KeyState {
    pub prefix: Prefix,
    pub sn: u64,
    /// The digest of the latest event.
    pub said: Digest,
    pub keys: List<PublicKey>,
    pub next: List<Digest>,
    #[serde(skip)]
    pub threshold: Threshold,
    #[serde(skip)]
    pub next_threshold: Threshold,
    /// The `sn` of the event that put `keys` in control.
    #[serde(skip)]
    pub established: u64,
    #[serde(skip)]
    pub establishment_only: bool,
}

impl KeyState {
    pub(crate) fn established(message: &Message, keys: &Establishment, establishment_only: bool) -> Self {
        let Establishment { threshold, keys, next_threshold, next, .. } = keys.clone();
        let Message { prefix, sn, said, .. } = *message;
        Self { prefix, sn, said, keys, next, threshold, next_threshold, established: sn, establishment_only }
    }

    pub(crate) fn advance(&mut self, message: &Message) {
        match &message.kind {
            Kind::Rotation { keys, .. } => *self = Self::established(message, keys, self.establishment_only),
            _ => (self.sn, self.said) = (message.sn, message.said),
        }
    }
}
