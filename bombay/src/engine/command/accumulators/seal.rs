//! Seals an accumulator, for its producer or at its deadline, and deletes its chunks afterwards.

use std::time::Duration;

use bombay_runtime::platform::Shared;
use sha2::{Digest, Sha256};

use super::{AccumulatorKeeper, PAGE};
use crate::bus::answer::{Failure, Outcome};
use crate::bus::stream::StreamKind;
use crate::domain::accumulator::handle::{Address, Rejection};
use crate::domain::accumulator::{AccumulatorState, Sealed};
use crate::domain::tenant::Tenant;
use crate::engine::command::expires::Expires;
use crate::engine::command::swap::{ATTEMPTS, Command, Following};
use crate::engine::context::EngineContext;
use crate::engine::journal::accumulator::{self, Head};
use crate::engine::journal::timed::Loaded;
use crate::engine::panic_to_error;
use crate::store::port::{Commit, Table};
use crate::{Error, Position, Reason, Timestamp};

/// How long chunks stay after their seal, so that a viewer who is a little behind still gets the last ones.
const LINGER: Duration = Duration::from_mins(1);

impl AccumulatorKeeper {
    pub(crate) async fn seal(
        &self,
        tenant: &Tenant,
        at: Address<'_>,
        named: (u32, [u8; 32]),
        following: Following,
    ) -> Result<Position, Rejection> {
        let (context, key) = (self.context(), self.key(tenant, at)?);
        context.check_writable()?;
        let _turn = self.turns.lock(&key[..].into()).await?;
        let mut loaded = Loaded::<Head>::read(context, &key).await?;
        for _ in 0..ATTEMPTS {
            let rejection = match self.try_seal(at, &loaded, named, following).await {
                Ok(position) => return Ok(position),
                Err(Rejection::Failed(error)) if error != Error::Conflict => return Err(error.into()),
                Err(rejection) => rejection,
            };
            // Another node may have pushed or sealed meanwhile, so a rejection counts only if the head is unchanged.
            let before = std::mem::replace(&mut loaded, Loaded::read(context, &key).await?);
            if before.stored == loaded.stored && !matches!(rejection, Rejection::Failed(_)) {
                return Err(rejection);
            }
        }
        Err(Error::Conflict.into())
    }

    async fn try_seal(
        &self,
        at: Address<'_>,
        loaded: &Loaded<Head>,
        (last, sha256): (u32, [u8; 32]),
        following: Following,
    ) -> Result<Position, Rejection> {
        let head = loaded.record.unwrap_or_default();
        if head.state != AccumulatorState::Open {
            return Err(Rejection::Sealed);
        } else if let Some(highest) = head.end.checked_sub(1).filter(|highest| *highest > last) {
            return Err(Rejection::BeyondLast(highest));
        }
        let (text, first_missing) = self.text(&loaded.key, head).await?;
        if first_missing <= last {
            return Err(Rejection::Gap(first_missing));
        } else if Sha256::digest(&text) != sha256 {
            return Err(Rejection::WrongHash);
        }
        match self.hand_over(at, loaded, Sealed::new(text), following).await {
            Ok(receipt) => Ok(receipt.position),
            Err(Failure::Refused(reason)) => Err(Rejection::Refused(reason.try_map(|it| Ok::<_, Error>(it.payload))?)),
            Err(Failure::NotSent(error) | Failure::Unknown(error)) => Err(error.into()),
        }
    }

    /// All chunks joined, and the lowest sequence number that has none.
    async fn text(&self, key: &[u8], head: Head) -> Result<(String, u32), Error> {
        let (mut text, mut first_missing) = (String::with_capacity(head.bytes), 0);
        let join = |sequence, chunk: &str| {
            text.push_str(chunk);
            first_missing += u32::from(sequence == first_missing);
            true
        };
        self.for_each_chunk(key, 0, head.end, join).await?;
        Ok((text, first_missing))
    }

    fn closed(&self, loaded: &Loaded<Head>, state: AccumulatorState) -> Head {
        Head { due: Some(self.context().now() + LINGER), state, ..loaded.record.unwrap_or_default() }
    }

    async fn hand_over(&self, at: Address<'_>, loaded: &Loaded<Head>, sealed: Sealed, following: Following) -> Outcome {
        let state = if sealed.is_abandoned { AccumulatorState::Abandoned } else { AccumulatorState::Sealed };
        let (target, payload) = panic_to_error(|| (at.terms.seal)(at.key, sealed))?;
        let command = Command(at.terms.command, &target, payload);
        self.sender.send(command, (loaded, &self.closed(loaded, state)), following).await
    }

    async fn delete_chunks(&self, loaded: &Loaded<Head>, head: Head) -> Result<(), Error> {
        let context = self.context();
        // The last ones go first, so that a viewer never finds a gap where there was none.
        for start in (0..head.end).step_by(PAGE as usize).rev() {
            let mut commit = loaded.replaced_by(Some(&if start == 0 { Head { due: None, ..head } } else { head }))?;
            let range = accumulator::chunks(&loaded.key, start, start + PAGE);
            let chunks = context.store.entries(Table::Accumulators, range, PAGE as usize).await?;
            chunks.into_iter().for_each(|(key, _)| commit.delete(Table::Accumulators, key));
            context.commit(commit).await?;
        }
        Ok(())
    }
}

impl Expires for AccumulatorKeeper {
    const NAME: &'static str = "accumulators";
    const NOTES: StreamKind = StreamKind::Accumulator;
    const NEEDS_BLOB_STORE: bool = false;

    fn context(&self) -> &Shared<EngineContext> {
        &self.sender.context
    }

    async fn expire(&self, key: &[u8], due: Timestamp, following: Following) -> Result<(), Failure> {
        let loaded = Loaded::<Head>::read(self.context(), key).await?;
        let Some(head) = loaded.record.filter(|head| head.due == Some(due)) else { return Ok(()) };
        if head.state != AccumulatorState::Open {
            return Ok(self.delete_chunks(&loaded, head).await?);
        }
        let (aggregate, name, own_key) = accumulator::parts(key)?;
        let terms = self.find(aggregate, name).map_err(|gone| Error::Unreadable(format!("an accumulator: {gone}")))?;
        let (text, first_missing) = self.text(key, head).await?;
        let sealed = Sealed { text, is_abandoned: true, has_gaps: first_missing < head.end };
        match self.hand_over(Address { terms, key: own_key }, &loaded, sealed, following).await {
            // The aggregate may have refused only because the producer's own seal has just come.
            Err(Failure::Refused(_)) if self.context().store.get(Table::Accumulators, key).await? != loaded.stored => {
                Err(Error::Conflict.into())
            }
            // An instance that has ended can never take the text, and its viewers must not wait for ever.
            Err(Failure::Refused(Reason::Ended)) => {
                let closed = loaded.replaced_by(Some(&self.closed(&loaded, AccumulatorState::Abandoned)))?;
                Ok(self.context().commit(closed).await.map(drop)?)
            }
            outcome => outcome.map(drop),
        }
    }

    /// The accumulator counts as abandoned, and its chunks are then deleted.
    async fn discard(&self, key: &[u8], due: Timestamp) -> Result<Commit, Error> {
        let loaded = Loaded::<Head>::read(self.context(), key).await?;
        match loaded.record.filter(|head| head.due == Some(due)).map(|head| head.state) {
            None => Ok(Commit::default()),
            Some(AccumulatorState::Open) => {
                loaded.replaced_by(Some(&self.closed(&loaded, AccumulatorState::Abandoned)))
            }
            Some(state) => loaded.replaced_by(Some(&self.closed(&loaded, state))),
        }
    }
}
