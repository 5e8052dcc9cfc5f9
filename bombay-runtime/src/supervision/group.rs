//! One supervisor's children, in the order in which they were spawned.
//!
//! A group has no task. A child that ends asks the group whether to restart, and then restarts itself. So a restart
//! never waits for a parent or a sibling, either of which may be waiting for that child. The group's lock is taken
//! before a mailbox's, never after.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Bound::{Excluded, Unbounded};
use core::time::Duration;

use super::policy::{ChildHistory, Decision, History, Strategy};
use super::{GaveUp, Restart, Supervision};
use crate::mailbox::Control;
use crate::platform::{self, Mutex, Shared, Stopwatch, WeakShared};
use crate::wakeups::Wakeups;
use crate::{ActorId, Answer, Reply, StopReason, limit};

pub(crate) struct Group {
    pub policy: Supervision,
    /// The actor that fails if the group gives up.
    owner: Option<WeakShared<dyn Control>>,
    clock: Stopwatch,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    children: BTreeMap<ActorId, Shared<dyn Control>>,
    history: History,
    /// Why the group takes no more children. It is `None` while the group is open.
    closed: Option<StopReason>,
    /// One reply port for each caller that waits for the group to be closed and empty.
    waiting: Vec<Reply<StopReason>>,
}

impl State {
    fn notify_if_ended(&mut self, wakeups: &mut Wakeups) {
        if let Some(reason) = &self.closed
            && self.children.is_empty()
        {
            self.waiting.drain(..).for_each(|reply| reply.send_with(reason.clone(), wakeups));
        }
    }
}

impl Group {
    pub(super) fn new(policy: Supervision, owner: Option<WeakShared<dyn Control>>) -> Self {
        Self { policy, owner, clock: Stopwatch::start(), state: Mutex::default() }
    }

    /// Adds a child, which the group keeps alive until `release`.
    pub(super) fn add_child(&self, child: Shared<dyn Control>, restart: Restart) -> Result<ChildHistory, StopReason> {
        let mut state = self.state.lock();
        if let Some(reason) = &state.closed {
            return Err(reason.clone().at_start());
        }
        limit::check("children of one supervisor", state.children.len())
            .map_err(|limit| StopReason::failed(limit).at_start())?;
        child.retain();
        state.children.insert(child.id(), child);
        Ok(ChildHistory { restart, streak: 0, running_since: self.clock.elapsed() })
    }

    pub(super) fn remove_child(&self, child: ActorId) {
        let wakeups = &mut Wakeups::default();
        let mut state = self.state.lock();
        let _gone = state.children.remove(&child);
        state.notify_if_ended(wakeups);
        drop(state);
    }

    pub(super) fn release(&self) {
        self.children().iter().for_each(|child| child.release());
    }

    /// Applies the policy to a child that has ended, and returns the delay before its restart, or `None` if it stays
    /// ended. This also interrupts its siblings, or stops the whole group, if the policy says so.
    pub(super) fn decide(
        self: &Shared<Self>,
        child: ActorId,
        record: &mut ChildHistory,
        reason: &StopReason,
    ) -> Option<Duration> {
        let mut state = self.state.lock();
        match self.policy.decide(&mut state.history, record, reason, self.clock.elapsed(), platform::random_u64()) {
            Decision::End => None,
            Decision::Restart(delay, Strategy::Alone) => Some(delay),
            Decision::Restart(delay, strategy) => {
                let from = if strategy == Strategy::WithLater { Excluded(child) } else { Unbounded };
                let siblings = state.children.range((from, Unbounded)).filter(|(id, _)| **id != child);
                let siblings: Vec<_> = siblings.map(|(_, sibling)| sibling.clone()).collect();
                drop(state);
                siblings.iter().for_each(|sibling| sibling.interrupt(&StopReason::Sibling));
                Some(delay)
            }
            Decision::GiveUp => {
                drop(state);
                let failure = StopReason::failed(GaveUp { child, reason: reason.clone() });
                if self.close(&failure) {
                    if let Some(owner) = self.owner.as_ref().and_then(WeakShared::upgrade) {
                        owner.interrupt(&failure);
                    }
                    self.stop_children_in_background(self.policy.stop_within);
                }
                None
            }
        }
    }

    /// Refuses new children from now on. Returns whether the group was open.
    pub fn close(&self, reason: &StopReason) -> bool {
        let wakeups = &mut Wakeups::default();
        let mut state = self.state.lock();
        let was_open = state.closed.is_none();
        state.closed.get_or_insert_with(|| reason.clone());
        state.notify_if_ended(wakeups);
        was_open
    }

    /// Returns a future that is ready once the group is closed and has no children left.
    pub(super) fn ended(&self) -> Answer<StopReason> {
        let (reply, answer) = Reply::channel();
        let wakeups = &mut Wakeups::default();
        let mut state = self.state.lock();
        reply.wait_in(&mut state.waiting, wakeups);
        state.notify_if_ended(wakeups);
        answer
    }

    pub fn is_over(&self) -> bool {
        let state = self.state.lock();
        state.closed.is_some() && state.children.is_empty()
    }

    /// The children, most recently spawned first.
    pub fn children(&self) -> Vec<Shared<dyn Control>> {
        self.state.lock().children.values().rev().cloned().collect()
    }

    /// Stops the children of a closed group one by one, and kills those that are left after `limit`.
    pub async fn stop_children(&self, limit: Duration) {
        let in_turn = async {
            for child in self.children() {
                child.stop();
                let _ = child.ended().await;
            }
        };
        if platform::timeout(limit, in_turn).await.is_none() {
            self.kill();
        }
        self.wait_until_empty().await;
    }

    pub(super) fn stop_children_in_background(self: &Shared<Self>, limit: Duration) {
        let group = self.clone();
        platform::spawn(async move { group.stop_children(limit).await });
    }

    pub fn kill(&self) {
        self.children().iter().for_each(|child| child.kill());
    }

    /// Waits until the children of a closed group have ended.
    pub async fn wait_until_empty(&self) {
        let _ = self.ended().await;
    }
}

#[cfg(all(test, feature = "multi-thread"))]
mod tests {
    use super::*;
    use crate::dummy::Dummy;
    use crate::mailbox::Mailbox;

    #[test]
    fn a_group_is_over_once_it_is_closed_and_empty() {
        let (group, child) = (Group::new(Supervision::one_for_one(), None), Mailbox::<Dummy>::new(1));
        assert!(!group.is_over() && group.add_child(child.clone(), Restart::Never).is_ok());
        assert!(group.close(&StopReason::Stopped) && !group.is_over());
        group.remove_child(child.id());
        assert!(group.is_over());
    }
}
