//! One supervisor's children, in the order in which they were spawned.
//!
//! A group has no task. A child that ends consults it and restarts itself, so a restart never waits for a
//! parent or a sibling, either of which may be waiting for that child. The group's lock is taken before a
//! mailbox's, never after.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Bound::{Excluded, Unbounded};
use core::time::Duration;

use super::policy::{History, Record, Strategy, Verdict};
use super::{GaveUp, Restart, Supervision};
use crate::mailbox::Control;
use crate::platform::{self, Mutex, Shared, Stopwatch, WeakShared};
use crate::{ActorId, Answer, Reply, StopReason, limit};

pub(crate) struct Group {
    pub policy: Supervision,
    /// The actor that fails if the group gives up.
    owner: Option<WeakShared<dyn Control>>,
    clock: Stopwatch,
    roll: Mutex<Roll>,
}

#[derive(Default)]
struct Roll {
    children: BTreeMap<ActorId, Shared<dyn Control>>,
    history: History,
    /// Why no more children are taken.
    closed: Option<StopReason>,
    waiting: Vec<Reply<StopReason>>,
}

impl Roll {
    fn announce(&mut self) {
        if let Some(reason) = &self.closed
            && self.children.is_empty()
        {
            self.waiting.drain(..).for_each(|reply| reply.send(reason.clone()));
        }
    }
}

impl Group {
    pub(super) fn new(policy: Supervision, owner: Option<WeakShared<dyn Control>>) -> Self {
        Self { policy, owner, clock: Stopwatch::start(), roll: Mutex::default() }
    }

    /// Adds a child, which the group keeps alive until `release`.
    pub(super) fn enrol(&self, child: Shared<dyn Control>, restart: Restart) -> Result<Record, StopReason> {
        let mut roll = self.roll.lock();
        if let Some(reason) = &roll.closed {
            return Err(reason.clone().at_start());
        }
        limit::check("children of one supervisor", roll.children.len())
            .map_err(|limit| StopReason::failed(limit).at_start())?;
        child.retain();
        roll.children.insert(child.id(), child);
        Ok(Record { restart, streak: 0, running_since: self.clock.elapsed() })
    }

    pub(super) fn strike(&self, child: ActorId) {
        let mut roll = self.roll.lock();
        let _gone = roll.children.remove(&child);
        roll.announce();
        drop(roll);
    }

    pub(super) fn release(&self) {
        self.children().iter().for_each(|child| child.release());
    }

    /// How long `child` is to wait before it restarts, if it is to restart.
    pub(super) fn judge(
        self: &Shared<Self>,
        child: ActorId,
        record: &mut Record,
        reason: &StopReason,
    ) -> Option<Duration> {
        let mut roll = self.roll.lock();
        match self.policy.judge(&mut roll.history, record, reason, self.clock.elapsed(), platform::random_u64()) {
            Verdict::End => None,
            Verdict::Restart(delay, Strategy::Alone) => Some(delay),
            Verdict::Restart(delay, strategy) => {
                let from = if strategy == Strategy::WithLater { Excluded(child) } else { Unbounded };
                for (_, sibling) in roll.children.range((from, Unbounded)).filter(|(id, _)| **id != child) {
                    sibling.interrupt(&StopReason::Sibling);
                }
                Some(delay)
            }
            Verdict::GiveUp => {
                drop(roll);
                let failure = StopReason::failed(GaveUp { child, reason: reason.clone() });
                if self.close(&failure) {
                    if let Some(owner) = self.owner.as_ref().and_then(WeakShared::upgrade) {
                        owner.interrupt(&failure);
                    }
                    self.dismiss_in_background(self.policy.stop_within);
                }
                None
            }
        }
    }

    /// Takes no more children. Returns whether the group was open.
    pub fn close(&self, reason: &StopReason) -> bool {
        let mut roll = self.roll.lock();
        let was_open = roll.closed.is_none();
        roll.closed.get_or_insert_with(|| reason.clone());
        roll.announce();
        was_open
    }

    /// Is answered once the group is closed and has no children left.
    pub(super) fn ended(&self) -> Answer<StopReason> {
        let (reply, answer) = Reply::channel();
        let mut roll = self.roll.lock();
        reply.wait_in(&mut roll.waiting);
        roll.announce();
        answer
    }

    pub fn is_over(&self) -> bool {
        let roll = self.roll.lock();
        roll.closed.is_some() && roll.children.is_empty()
    }

    /// The children, last first.
    pub fn children(&self) -> Vec<Shared<dyn Control>> {
        self.roll.lock().children.values().rev().cloned().collect()
    }

    /// Stops the children of a closed group one by one, and kills those that are left after `limit`.
    pub async fn dismiss(&self, limit: Duration) {
        let in_turn = async {
            for child in self.children() {
                child.stop();
                let _ = child.ended().await;
            }
        };
        if platform::timeout(limit, in_turn).await.is_none() {
            self.kill();
        }
        self.emptied().await;
    }

    pub(super) fn dismiss_in_background(self: &Shared<Self>, limit: Duration) {
        let group = self.clone();
        platform::spawn(async move { group.dismiss(limit).await });
    }

    pub fn kill(&self) {
        self.children().iter().for_each(|child| child.kill());
    }

    /// Waits until the children of a closed group have ended.
    pub async fn emptied(&self) {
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
        assert!(!group.is_over() && group.enrol(child.clone(), Restart::Never).is_ok());
        assert!(group.close(&StopReason::Stopped) && !group.is_over());
        group.strike(child.id());
        assert!(group.is_over());
    }
}
