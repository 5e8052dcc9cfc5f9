//! The step of a consumer that works on a sliding window: it starts calls, and commits those that have ended.
//!
//! Outcomes are committed in the log's order, by the same rules as a batch's. A record that is still unfinished when
//! later ones are committed gets a mark, so that the checkpoint can pass it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bombay_runtime::platform::{self, Shared, Stopwatch};

use super::Runner;
use super::batch::Taken;
use super::calls::Call;
use super::retry::Attempt;
use super::set_aside::{CROWDED_FOR, POLL};
use crate::domain::tenant::Tenant;
use crate::engine::consumer::handle::Answer;
use crate::engine::consumer::options::{Concurrency, OnFailure};
use crate::engine::consumer::tail::{Wanted, read_page};
use crate::engine::consumer::window::{Anchor, Outcome};
use crate::engine::consumer::{Consumer, Delivery, HandleError, overtaken};
use crate::engine::journal::decoded::Decoded;
use crate::store::format::Format;
use crate::store::partition::Partitions;
use crate::store::port::Commit;
use crate::{Error, Position};

/// How many records a sliding window reads at once.
const PAGE: usize = 1_024;
/// A call that has ended is committed within this time, so that a crash repeats little.
const COMMIT_WITHIN: Duration = Duration::from_secs(1);

/// What a runner keeps beside its window. It is dropped whenever the window is cleared.
#[derive(Default)]
pub(super) struct Sliding {
    /// The last position that has been read into the window.
    pub(super) read_to: Position,
    /// How many calls have ended since the last commit, and when the first of them did.
    ended: usize,
    first_ended: Option<Stopwatch>,
    /// Whether one of them has something to tell that must not wait, such as a dead letter or a refusal.
    is_urgent: bool,
    /// Whether calls are made one at a time for now, since none is slow.
    is_in_order: bool,
    /// Since when a full window has kept the runner from the end of the log.
    pub(super) full_since: Option<Stopwatch>,
    /// The dead letters whose retries have ended.
    pub(super) retried: Vec<Position>,
    /// Under `OnFailure::Stop`, the first record that has failed. No later one starts.
    halt: Option<Position>,
    /// The records whose calls were under way when an operator resumed the consumer.
    begun_before_resume: BTreeSet<Position>,
    /// The operators that wait for the retry of a dead letter.
    answers: BTreeMap<Position, Answer>,
    /// The records whose calls keep being interrupted.
    pub(super) stalled: BTreeMap<Position, Error>,
}

/// Which unfinished records a commit gives a mark, so that the checkpoint passes them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Overtaking {
    /// Those before a record that has finished.
    Finished,
    All,
}

impl Sliding {
    /// How long until the calls that have ended must be committed, if any has.
    fn commit_in(&self) -> Option<Duration> {
        let waited = self.first_ended.as_ref().map(Stopwatch::elapsed);
        if self.is_urgent { Some(Duration::ZERO) } else { waited.map(|waited| COMMIT_WITHIN.saturating_sub(waited)) }
    }
}

impl<C: Consumer> Runner<C> {
    /// `end` is the log's last position from before this step.
    pub(super) async fn slide(&mut self, end: Position, concurrency: Concurrency) -> Result<(), Error> {
        while let Ok((call, outcome)) = self.calls.ended.try_recv() {
            self.call_ended(call, outcome);
        }
        if self.sliding.ended >= self.options.commit_every || self.sliding.commit_in() == Some(Duration::ZERO) {
            self.commit_window(Overtaking::Finished).await?;
        }
        if !self.sliding.retried.is_empty() {
            self.commit_retry().await?;
        }
        if self.wants_records() && self.sliding.read_to < end {
            let (deliveries, until) = self.read(self.sliding.read_to, end, PAGE).await?;
            deliveries.into_iter().for_each(|delivery| self.window.insert(delivery, Anchor::Checkpoint));
            self.sliding.read_to = until;
        }
        if self.sliding.read_to >= end {
            self.sliding.full_since = None;
        } else if !self.window.has_room(self.tenants.is_aside())
            && self.window.largest_tenant(self.tenants.is_aside()).is_some()
        {
            self.sliding.full_since.get_or_insert_with(Stopwatch::start);
        }
        self.start_calls(concurrency);
        if self.window.running() == 0 {
            self.commit_window(Overtaking::Finished).await?;
            self.start_calls(concurrency);
        } else if self.window.after(self.cursor).next().is_none() {
            // All that is under way lies behind the checkpoint, so the cursor may pass the records of other consumers.
            self.commit_batch(self.consumer.begin(), Commit::default(), self.sliding.read_to, Partitions::NONE).await?;
        }
        Ok(())
    }

    /// Whether the next record would begin the wait after which a tenant is set aside. The runner must then wake for that
    /// record, even if the window has no room for it.
    pub(super) fn may_become_crowded(&self) -> bool {
        self.sliding.full_since.is_none() && self.window.largest_tenant(self.tenants.is_aside()).is_some()
    }

    /// At shutdown, gives the calls that are under way `grace` to end, and commits what has.
    pub(super) async fn drain(&mut self, grace: Duration) -> Result<(), Error> {
        let ending = async {
            while self.window.running() > 0
                && let Some((call, outcome)) = self.calls.ended.recv().await
            {
                self.call_ended(call, outcome);
            }
        };
        platform::timeout(grace, ending).await;
        self.commit_window(Overtaking::Finished).await?;
        while !self.sliding.retried.is_empty() {
            self.commit_retry().await?;
        }
        Ok(())
    }

    /// How long until the window has something to do, even if no call ends and no record comes.
    pub(super) fn slide_in(&self) -> Option<Duration> {
        let retried = (!self.sliding.retried.is_empty()).then_some(Duration::ZERO);
        let overtake = self.sliding.is_in_order.then(|| self.concurrency.zip(self.window.longest_call())).flatten();
        let overtake = overtake.map(|(concurrency, longest)| concurrency.after.saturating_sub(longest));
        let crowded = self.sliding.full_since.as_ref().filter(|_| !self.window.has_room(self.tenants.is_aside()));
        let crowded = crowded.map(|since| (CROWDED_FOR + POLL).saturating_sub(since.elapsed()).max(POLL));
        let set_aside = (!self.to_set_aside().is_empty()).then_some(POLL);
        [retried, overtake, crowded, set_aside, self.sliding.commit_in()].into_iter().flatten().min()
    }

    fn needs_call(&self, delivery: &Delivery) -> bool {
        delivery.routing_error.is_none() && self.holding_up(delivery).is_none()
    }

    pub(super) fn start_calls(&mut self, concurrency: Concurrency) {
        self.sliding.is_in_order = !concurrency.after.is_zero()
            && self.window.longest_call().is_none_or(|longest| longest < concurrency.after);
        let most = if self.sliding.is_in_order { 1 } else { concurrency.most };
        while self.window.running() < most && !self.context.is_stopping() {
            let Some(slot) = self.window.next(self.halt()) else { return };
            let (delivery, anchor) = (slot.delivery.clone(), slot.anchor);
            if self.tenants.holds(&delivery.record.tenant, anchor == Anchor::DeadLetter) {
                // The record gets another turn when its tenant is released, unless it has been set aside by then.
            } else if self.window.has_had_its_share(&delivery.record.tenant, most) {
                self.window.defer(&delivery);
            } else if anchor == Anchor::DeadLetter || self.needs_call(&delivery) {
                self.window.start(&delivery);
                self.calls.start(Call { delivery, backoff: None });
            } else {
                self.window.hold(delivery.record.position);
                self.sliding.is_urgent = true;
                self.halt_if(delivery.routing_error.is_some(), delivery.record.position);
            }
        }
    }

    /// The position from which no record may start, if there is one.
    fn halt(&self) -> Option<Position> {
        if self.stopped.is_some() {
            return Some(Position::ZERO);
        }
        // Without marks, what has overtaken a slow call cannot be committed, and a crash would repeat all of it.
        let is_too_much = self.window.succeeded() >= self.options.commit_every && !self.has_marks();
        is_too_much.then(|| self.window.last_to_commit()).flatten().into_iter().chain(self.sliding.halt).min()
    }

    fn has_marks(&self) -> bool {
        self.context.store.format() >= Format::Two
    }

    /// After a resume, has each record of the chosen tenants that failed beside the stopping one called again, since the
    /// cause may be gone. The same holds for a call that is under way, should it fail.
    pub(super) fn forget_failures(&mut self, is_chosen: impl Fn(&Tenant) -> bool) {
        let mut failed = Vec::new();
        for slot in self.window.after(Position::ZERO).filter(|slot| is_chosen(&slot.delivery.record.tenant)) {
            let position = slot.delivery.record.position;
            failed.extend(slot.has_failed().then_some(position));
            self.sliding.begun_before_resume.extend(slot.is_running().then_some(position));
            self.sliding.halt.take_if(|halt| *halt == position);
        }
        for position in failed {
            self.window.take_outcome(position);
        }
    }

    fn halt_if(&mut self, has_failed: bool, position: Position) {
        if has_failed && self.options.on_failure == OnFailure::Stop {
            self.sliding.halt = Some(self.sliding.halt.map_or(position, |halt| halt.min(position)));
        }
    }

    pub(super) fn call_ended(&mut self, call: Call, outcome: Outcome) {
        let position = call.delivery.record.position;
        let is_interrupted = matches!(outcome.result, Err(HandleError::Interrupted(_)));
        let must_wait =
            self.context.is_stopping() || self.tenants.holds(&call.delivery.record.tenant, call.delivery.is_retry);
        let has_failed = matches!(outcome.result, Err(HandleError::Failed(_)));
        let is_outdated = self.sliding.begun_before_resume.remove(&position) && has_failed;
        if !self.window.expects(&call.delivery) || is_outdated || (is_interrupted && must_wait) {
            return self.window.finish(&call.delivery, None);
        }
        if let Err(HandleError::Interrupted(error)) = outcome.result {
            return self.call_again(call, error);
        }
        self.sliding.stalled.remove(&position);
        self.watchdog.note_progress();
        if call.delivery.is_retry {
            self.sliding.retried.push(position);
        } else {
            self.sliding.ended += 1;
            self.sliding.first_ended.get_or_insert_with(Stopwatch::start);
            self.sliding.is_urgent |=
                outcome.result.is_err() || !outcome.writes.notes.is_empty() || self.ends_batch(&call.delivery);
            self.halt_if(has_failed, position);
        }
        self.window.finish(&call.delivery, Some(outcome));
    }

    /// Calls again after a pause, since the fault was the store's or the node's. Other keys go on meanwhile.
    fn call_again(&mut self, Call { delivery, backoff }: Call, error: Error) {
        let (position, mut backoff) = (delivery.record.position, backoff.unwrap_or_default());
        if error == Error::Moved {
            self.context.placement.recheck_leases();
        }
        self.sliding.answers.remove(&position).into_iter().for_each(|answer| answer.send(Err(error.clone())));
        // A tenant that is paused is no trouble of the consumer's.
        let is_paused = matches!(error, Error::Paused(_));
        self.sliding
            .stalled
            .extend(backoff.record(&self.name, error).filter(|_| !is_paused).map(|stalled| (position, stalled)));
        self.calls.start(Call { delivery, backoff: Some(backoff) });
    }

    /// Commits the calls that have ended, and moves the checkpoint past them.
    pub(super) async fn commit_window(&mut self, overtaking: Overtaking) -> Result<(), Error> {
        (self.sliding.ended, self.sliding.first_ended, self.sliding.is_urgent) = (0, None, false);
        let may_overtake = self.has_marks() && self.stopped.is_none();
        let last =
            if overtaking == Overtaking::All { Some(self.sliding.read_to) } else { self.window.last_to_commit() };
        let last = last.filter(|_| may_overtake);
        let (mut batch, mut commit, mut touched) = (self.consumer.begin(), Commit::default(), Vec::new());
        // From here until the commit succeeds, memory is ahead of the store, so any failure must lead to a reload.
        self.is_loaded = false;
        let mut after = Position::ZERO;
        loop {
            let Some(slot) = self.window.after(after).next() else { break };
            let (delivery, anchor) = (slot.delivery.clone(), slot.anchor);
            let position = delivery.record.position;
            let (tenant, is_running) = (&delivery.record.tenant, slot.is_running());
            let is_ready = match slot.is_finished() {
                true => self.tenants.is_writable(tenant),
                false => !is_running && !self.needs_call(&delivery) && !self.tenants.holds(tenant, false),
            };
            let taken = if is_ready { Some(self.take(&delivery, &mut batch, &mut commit).await?) } else { None };
            self.sliding.halt.take_if(|halt| *halt == position && !is_running);
            if matches!(taken, Some(Taken::Handled | Taken::DeadLetter)) {
                self.window.remove(position);
                if anchor == Anchor::Mark {
                    overtaken::remove(&self.name, position, &mut commit);
                }
                touched.push(delivery.partition);
            } else {
                // A record that was held behind a dead letter which has gone since waits for its turn again.
                self.window.take_outcome(position);
                if taken.is_some() && tenant.is_default() {
                    break;
                } else if anchor == Anchor::Checkpoint {
                    if last.is_none_or(|last| last < position) {
                        break;
                    }
                    overtaken::add(&self.name, position, delivery.partition, &mut commit)?;
                    self.window.keep_by_mark(position);
                    touched.push(delivery.partition);
                }
            }
            after = position;
        }
        let first_left = self.window.after(self.cursor).find(|slot| slot.anchor == Anchor::Checkpoint);
        let cursor = first_left.map_or(self.sliding.read_to, |slot| slot.delivery.record.position.previous());
        self.commit_batch(batch, commit, cursor, touched.into_iter().collect()).await
    }

    /// Gives the retry of the dead letter at `position` to the window, or carries it out at once if it needs no call.
    pub(super) async fn start_retry(&mut self, position: Position, answer: Option<Answer>) -> Result<(), Error> {
        if self.window.get(position).is_none() {
            match self.retry_to_call(position).await {
                Ok(delivery) => {
                    delivery.into_iter().for_each(|delivery| self.window.insert(delivery, Anchor::DeadLetter))
                }
                Err(error) => return self.answer(answer, Err(error)).await,
            }
        }
        let Some(delivery) = self.window.get(position).map(|slot| slot.delivery.clone()) else {
            let outcome = self.retry(position, Attempt::Retry).await;
            return self.answer(answer, outcome).await;
        };
        self.parking.postpone(&delivery.ordering_key, position);
        let is_blocked = self.stopped.is_some() && self.window.has_uncommitted(&delivery.ordering_key);
        match answer {
            Some(answer) if !delivery.is_retry => answer.send(Err(Error::NotFound)),
            Some(answer) if is_blocked || self.sliding.answers.contains_key(&position) => answer.send(Err(Error::Busy)),
            answer => self.sliding.answers.extend(answer.map(|answer| (position, answer))),
        }
        Ok(())
    }

    /// Takes the record at `position` out of the window. A call that has begun runs to its end.
    pub(super) fn drop_slot(&mut self, position: Position) {
        self.window.remove(position);
        self.sliding.halt.take_if(|halt| *halt == position);
        self.sliding.retried.retain(|retried| *retried != position);
        self.sliding.stalled.remove(&position);
        self.sliding.answers.remove(&position).into_iter().for_each(|answer| answer.send(Err(Error::NotFound)));
    }

    /// Commits one retry that has ended. Each has a commit of its own, so the other keys get a step in between.
    pub(super) async fn commit_retry(&mut self) -> Result<(), Error> {
        let position = self.sliding.retried.remove(0);
        let outcome = self.retry(position, Attempt::Retry).await;
        self.window.remove(position);
        let answer = self.sliding.answers.remove(&position);
        self.answer(answer, outcome).await
    }

    /// Empties the window, and fills it with the records that have a mark. `cursor` must have been loaded.
    pub(super) async fn load_window(&mut self) -> Result<(), Error> {
        self.window.clear();
        let old = std::mem::replace(&mut self.sliding, Sliding { read_to: self.cursor, ..Sliding::default() });
        let restarted = Error::Unavailable("the consumer has started again".into());
        old.answers.into_values().for_each(|answer| answer.send(Err(restarted.clone())));
        self.load_overtaken().await
    }

    /// Adds the records that have a mark to the window, except those of the tenants for which no work may start.
    pub(super) async fn load_overtaken(&mut self) -> Result<(), Error> {
        self.tenants.lacks_overtaken = false;
        if self.handles == Partitions::NONE || !self.has_marks() {
            return Ok(());
        }
        let (mut page, mut unwanted) = (Vec::new(), self.fenced());
        for position in overtaken::read(&*self.context.store, &self.name, self.handles).await? {
            // Overtaken records mostly lie close together, so one page of the log serves many.
            if page.last().is_none_or(|last: &Shared<Decoded>| last.position < position) {
                let wanted =
                    Wanted { incarnation: self.incarnation, after: position.previous(), end: position, limit: 64 };
                page = read_page(&self.context, wanted).await?.records;
            }
            // The record is missing if its tenant has been purged.
            let record = page.iter().find(|record| record.position == position).cloned();
            match record.and_then(|record| self.delivery(record, false)) {
                Some(delivery) if self.tenants.holds(&delivery.record.tenant, false) => {}
                Some(delivery) => self.window.insert(delivery, Anchor::Mark),
                None => overtaken::remove(&self.name, position, &mut unwanted),
            }
        }
        if !unwanted.is_empty() {
            self.context.commit(unwanted).await?;
        }
        Ok(())
    }
}
