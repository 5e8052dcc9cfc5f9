//! How a mirror stands with its source, as the rest of the node sees it.
//!
//! A reader who wants all that the source has takes a *ticket*. The mirror then asks its source anew, and reports the
//! ticket as reached once the answer is stored.

// Only the runtime for many threads has mirrors.
#![cfg_attr(not(feature = "multi-thread"), allow(dead_code))]

use tokio::sync::watch;

use crate::Error;
use crate::store::port::{Read, Table};

pub(crate) struct Upstream {
    consumer: String,
    /// What the mark of convergence holds: those of the mirror's terms under which other rows would be no use at all.
    pub(crate) terms: Vec<u8>,
    pub(crate) state: watch::Sender<State>,
}

#[derive(Default)]
pub(crate) struct State {
    /// The last ticket that was taken, the last that was reached, and the last for which the source has failed.
    pub(crate) taken: u64,
    pub(crate) reached: u64,
    pub(crate) failed: u64,
    /// Why the source cannot be followed.
    pub(crate) failure: Option<Error>,
    /// Why the source, though it answers, may have rows that are out of date.
    pub(crate) hindrance: Option<Error>,
    /// Why the mirror does not count as converged, although it has read all rows.
    pub(crate) shortfall: Option<Error>,
}

/// The key in [`Table::Marks`] of how far the mirror `consumer` has followed its source.
pub(crate) fn watermark_key(consumer: &str) -> Vec<u8> {
    format!("watermark {consumer}").into()
}

/// The key of the mark that it has once had all of its source's rows.
pub(crate) fn converged_key(consumer: &str) -> Vec<u8> {
    format!("converged {consumer}").into()
}

impl Upstream {
    pub(crate) fn new(consumer: String, terms: Vec<u8>) -> Self {
        Self { consumer, terms, state: watch::Sender::default() }
    }

    pub(crate) fn trouble(&self) -> Option<Error> {
        let state = self.state.borrow();
        state.failure.as_ref().or(state.hindrance.as_ref()).or(state.shortfall.as_ref()).cloned()
    }

    pub(crate) async fn has_converged(&self, store: &dyn Read) -> Result<bool, Error> {
        Ok(self.mark(store).await?.as_ref() == Some(&self.terms))
    }

    /// The terms under which the mirror has converged on the node that runs it, which may be of another release.
    pub(crate) async fn mark(&self, store: &dyn Read) -> Result<Option<Vec<u8>>, Error> {
        store.get(Table::Marks, &converged_key(&self.consumer)).await
    }

    pub(crate) async fn require_converged(&self, store: &dyn Read) -> Result<(), Error> {
        let not_yet = || Error::Unavailable(format!("`{}` has not yet converged with its source", self.consumer));
        self.has_converged(store).await?.then_some(()).ok_or_else(not_yet)
    }

    /// Waits until the mirror has all that its source has now.
    pub(super) async fn catch_up(&self) -> Result<(), Error> {
        let mut ticket = 0;
        self.state.send_modify(|state| {
            state.taken += 1;
            ticket = state.taken;
        });
        let outcome = |state: &State| match &state.failure {
            _ if state.reached >= ticket => Some(Ok(())),
            Some(failure) if state.failed >= ticket => Some(Err(failure.clone())),
            _ => None,
        };
        let mut states = self.state.subscribe();
        let state = states.wait_for(|state| outcome(state).is_some()).await;
        state.ok().and_then(|state| outcome(&state)).unwrap_or(Err(Error::ShutDown))
    }
}
