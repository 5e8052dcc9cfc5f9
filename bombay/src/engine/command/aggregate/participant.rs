//! An aggregate instance that takes part in a transaction. Its actor lends its state, and waits until that comes back.

use std::collections::BTreeSet;

use bombay_runtime::{MaybeSend, MaybeSync, Reply};

use super::Routes;
use super::cached::{Applied, Cached, Decision, life_cycle_refusal};
use crate::bus::answer::Failure;
use crate::bus::call::Call;
use crate::domain::personal::keys::Keys;
use crate::domain::personal::stored::KeyId;
use crate::engine::journal::record::Body;
use crate::engine::panic_to_error;
use crate::store::port::Pending;
use crate::{Error, Metadata, Position, Version};

/// A borrowed state with its aggregate's type erased. Dropping it lets its actor go on.
pub(crate) trait Participant: MaybeSend + MaybeSync {
    /// Says that another node may add to the stream, or may have, so that the next load looks.
    fn mark_behind(&mut self);

    /// Loads the state, and returns the version and the position of its last event.
    fn load(&mut self) -> Pending<'_, (Version, Position)>;

    fn is_loaded(&self) -> bool;

    /// The keys that the handler of `call` may need.
    fn key_ids(&self, call: &Call) -> BTreeSet<KeyId>;

    /// Runs the command's handler, and keeps its events for [`apply`](Self::apply). Returns whether those need sealing.
    fn decide(&mut self, call: &Call, metadata: Metadata, keys: Keys) -> Result<bool, Failure>;

    fn seal<'a>(&'a mut self, call: &'a Call) -> Pending<'a, ()>;

    fn apply(&mut self, call: &Call) -> Result<Applied, Failure>;

    /// Applies an event that is not stored yet, once more after [`unload`](Self::unload).
    fn replay(&mut self, body: &[u8]) -> Result<(), Error>;

    /// Drops the state, which is the only way to undo an event.
    fn unload(&mut self);

    /// Notes that the applied events are durable, the last at `position`. Without this a changed state is not returned.
    fn committed(&mut self, position: Position);
}

struct Lent<R: Routes> {
    cached: Cached<R>,
    decision: Option<Decision<R::Aggregate>>,
    has_uncommitted_events: bool,
    lender: Option<Reply<Cached<R>>>,
}

/// Gives the state in `cached` to `borrower`, and waits for it to come back.
pub(super) async fn lend<R: Routes>(cached: &mut Cached<R>, borrower: Reply<Box<dyn Participant>>) {
    let (lender, returned) = Reply::channel();
    borrower.send(Box::new(Lent {
        cached: take(cached),
        decision: None,
        has_uncommitted_events: false,
        lender: Some(lender),
    }));
    if let Ok(returned) = returned.await {
        *cached = returned;
    }
}

fn take<R: Routes>(cached: &mut Cached<R>) -> Cached<R> {
    Cached { host: cached.host.clone(), stream: cached.stream.clone(), live: cached.live.take(), ..*cached }
}

impl<R: Routes> Drop for Lent<R> {
    fn drop(&mut self) {
        if let Some(lender) = self.lender.take().filter(|_| !self.has_uncommitted_events) {
            lender.send(take(&mut self.cached));
        }
    }
}

impl<R: Routes> Participant for Lent<R> {
    fn mark_behind(&mut self) {
        self.cached.is_behind = self.cached.context().unseen_writes.are_possible();
    }

    fn load(&mut self) -> Pending<'_, (Version, Position)> {
        self.cached.follow_incarnation();
        Box::pin(async { self.cached.load().await.map(|live| (live.info.version, live.info.position)) })
    }

    fn is_loaded(&self) -> bool {
        self.cached.live.is_some()
    }

    fn key_ids(&self, call: &Call) -> BTreeSet<KeyId> {
        self.cached.key_ids([call.payload()])
    }

    fn seal<'a>(&'a mut self, call: &'a Call) -> Pending<'a, ()> {
        Box::pin(async { self.cached.seal(self.decision.as_mut().ok_or(Error::NotFound)?, call).await })
    }

    fn decide(&mut self, call: &Call, metadata: Metadata, keys: Keys) -> Result<bool, Failure> {
        let live = self.cached.live.as_ref().ok_or(Error::NotFound)?;
        let (command, creates) = self.cached.host.decode(call)?;
        life_cycle_refusal::<R::Aggregate, _>(&live.info, creates).map(Failure::Refused).map_or(Ok(()), Err)?;
        Ok(self.decision.insert(self.cached.decide(command, call, metadata, keys)?).needs_sealing())
    }

    fn apply(&mut self, call: &Call) -> Result<Applied, Failure> {
        let decision = self.decision.take().ok_or(Error::NotFound)?;
        let applied = panic_to_error(|| Ok(self.cached.apply(decision, call)))??;
        self.has_uncommitted_events |= !applied.bodies.is_empty();
        Ok(applied)
    }

    fn replay(&mut self, body: &[u8]) -> Result<(), Error> {
        let live = self.cached.live.take().ok_or(Error::NotFound)?;
        self.has_uncommitted_events = true;
        self.cached.live = Some(panic_to_error(|| live.replay(&Body::decode(body)?))?);
        Ok(())
    }

    fn unload(&mut self) {
        (self.cached.live, self.has_uncommitted_events) = (None, false);
    }

    fn committed(&mut self, position: Position) {
        self.cached.committed(position);
        self.has_uncommitted_events = false;
    }
}
