//! Carries out an operator's requests: retrying or discarding a dead letter, and resuming.

use super::Runner;
use super::retry::Attempt;
use crate::Error;
use crate::engine::consumer::Consumer;
use crate::engine::consumer::handle::{Answer, ConsumerRequest};
use crate::engine::consumer::window::Anchor;

impl<C: Consumer> Runner<C> {
    pub(super) async fn serve(&mut self, request: ConsumerRequest, answer: Answer) -> Result<(), Error> {
        let outcome = match (self.load().await, request) {
            (Err(error), _) => Err(error),
            (_, ConsumerRequest::Retry(position)) if self.concurrency.is_some() => {
                return self.start_retry(position, Some(answer)).await;
            }
            (_, ConsumerRequest::Retry(position)) => self.retry(position, Attempt::Retry).await,
            (_, ConsumerRequest::Discard(position)) => {
                if self.window.get(position).is_some_and(|slot| slot.anchor == Anchor::DeadLetter) {
                    self.drop_slot(position);
                }
                self.discard(position).await
            }
            (_, ConsumerRequest::Resume) => {
                self.is_loaded &= self.hold.is_none();
                let (for_all, resumed) = (self.stopped.take().is_some(), self.tenants.resume(|_, _| true));
                self.forget_failures(|tenant| for_all || resumed.contains(tenant));
                Ok(Ok(()))
            }
            (_, ConsumerRequest::ResumeFor(chosen)) => {
                let resumed = self.tenants.resume(|tenant, _| *tenant == chosen);
                self.forget_failures(|tenant| resumed.contains(tenant));
                Ok(Ok(()))
            }
            (_, ConsumerRequest::Reload) => {
                self.is_loaded = false;
                Ok(Ok(()))
            }
            (_, ConsumerRequest::Reread) => {
                self.consumer.reloaded();
                Ok(Ok(()))
            }
        };
        self.answer(Some(answer), outcome).await
    }

    /// Ends a request. The inner result of `outcome` is for the operator, and the outer one is the runner's own failure.
    pub(super) async fn answer(
        &mut self,
        answer: Option<Answer>,
        mut outcome: Result<Result<(), Error>, Error>,
    ) -> Result<(), Error> {
        if outcome.is_ok() {
            outcome = self.load().await.and(outcome);
        }
        // The progress is published before the answer, so that a `settle` after the answer sees the request's effect.
        if outcome.is_ok() {
            self.publish();
        }
        answer.into_iter().for_each(|answer| answer.send(outcome.clone().flatten()));
        outcome.map(drop)
    }
}
