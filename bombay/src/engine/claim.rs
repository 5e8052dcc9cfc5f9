//! A command's id and first answer, stored in the commit of whatever the command did.

use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::context::Core;
use super::due::{Due, Task};
use crate::bus::answer::{Failure, Outcome, StoredRefusal};
use crate::bus::call::{Call, Origin};
use crate::domain::codec;
use crate::domain::digest::{Digest, Lists};
use crate::store::port::{Commit, CommitError, Table};
use crate::{Error, Position, Reason, Receipt, Version};

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Answer {
    /// With the stream's version just after the command, and how many of its events are the command's.
    Accepted(Version, u32),
    Refused(Reason<StoredRefusal>),
}

/// The command's name, the shape that its type had, its content and its answer.
#[derive(Serialize, Deserialize)]
struct StoredClaim(String, u32, Digest, Answer);

pub(super) struct Claim {
    pub(super) key: Vec<u8>,
    digest: Digest,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Remember {
    ForGood,
    ForAWhile,
}

/// The stream in a claim's key.
pub(super) fn stream_of(key: &[u8]) -> &[u8] {
    key.split_first_chunk().and_then(|(length, rest)| rest.get(..u16::from_be_bytes(*length).into())).unwrap_or(key)
}

impl Claim {
    pub(super) fn of(call: &Call) -> Result<Self, Error> {
        // A caller cannot choose an id that one of Bombay's own commands will have.
        let space = if call.origin() == Origin::Caller { b'c' } else { b'b' };
        let stream = &call.0.stream;
        let key = [&(stream.len() as u16).to_be_bytes()[..], stream, &[space], call.id().as_str().as_bytes()].concat();
        Ok(Self { key, digest: Digest::of(&call.0.payload, Lists::Ordered)? })
    }

    /// The first outcome, if the command is a repeat.
    pub(super) async fn earlier(&self, core: &Core, call: &Call) -> Result<Option<Outcome>, Error> {
        if call.0.unclaimed.swap(false, Relaxed) {
            return Ok(None);
        }
        let Some(bytes) = core.store.get(Table::Claims, &self.key).await? else { return Ok(None) };
        let StoredClaim(command, shape, digest, answer) = codec::decode(&bytes)?;
        // Once the type has changed, the same command encodes differently, and only its name can be compared.
        let signature = &call.0.signature;
        if (digest != self.digest && shape == signature.shape) || !signature.is_named(&command) {
            return Err(Error::IdReused(call.id().to_string()));
        }
        let (version, events) = match answer {
            Answer::Refused(reason) => return Ok(Some(Err(Failure::Refused(reason)))),
            Answer::Accepted(version, events) => (version, events),
        };
        let event = match version.get().checked_sub(1) {
            Some(before) => core.store.stream(&call.0.stream, Version::new(before), 1).await?.items.pop(),
            None => None,
        };
        let position = event.map_or(Position::ZERO, |event| event.position);
        Ok(Some(Ok(Receipt { stream: call.0.stream.clone(), version, position, events, repeat: true })))
    }

    pub(super) fn store(
        self,
        core: &Core,
        call: &Call,
        answer: Answer,
        remember: Remember,
        commit: &mut Commit,
    ) -> Result<(), Error> {
        let value = codec::encode(&StoredClaim(call.name().into(), call.0.signature.shape, self.digest, answer))?;
        if remember == Remember::ForAWhile {
            Due { at: core.clock.now() + core.remember_for, task: Task::ForgetClaim(&self.key) }.add_to(commit);
        }
        if core.placement.is_shared {
            // A commit that was given up on may have landed since the claim was looked for.
            commit.expect(Table::Claims, self.key.clone(), None);
        }
        commit.put(Table::Claims, self.key, value);
        Ok(())
    }
}

impl From<CommitError> for Failure {
    fn from(error: CommitError) -> Self {
        match error {
            CommitError::Unknown(cause) => Self::Unknown(cause),
            error => Self::NotSent(error.into()),
        }
    }
}
