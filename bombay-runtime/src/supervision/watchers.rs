//! The actors and futures to notify when an actor starts or ends. A watching actor is listed once, however often it
//! calls `watch`, and so is notified once.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use crate::limit::Pruning;
use crate::mailbox::Control;
use crate::platform::WeakShared;
use crate::wakeups::Wakeups;
use crate::{ActorId, Exit, LimitReached, Reply, StopReason};

#[derive(Default)]
pub(crate) struct Watchers {
    actors: BTreeMap<u64, Watcher>,
    pruning: Pruning,
    starts: Vec<Reply<Result<(), StopReason>>>,
    ends: Vec<Reply<StopReason>>,
}

struct Watcher {
    actor: WeakShared<dyn Control>,
    linked: bool,
}

impl Watchers {
    pub fn add(&mut self, id: ActorId, actor: WeakShared<dyn Control>, linked: bool) -> Result<(), LimitReached> {
        if !self.actors.contains_key(&id.number) {
            self.pruning.make_room("watchers of one actor", self.actors.len(), || {
                self.actors.retain(|_, watcher| watcher.actor.strong_count() > 0);
                self.actors.len()
            })?;
        }
        self.actors.entry(id.number).or_insert(Watcher { actor, linked }).linked |= linked;
        Ok(())
    }

    pub fn remove(&mut self, id: ActorId, only_link: bool) {
        if self.actors.get(&id.number).is_some_and(|watcher| watcher.linked || !only_link) {
            self.actors.remove(&id.number);
        }
    }

    /// Whether anyone waits for the actor's end.
    pub fn are_waiting(&self) -> bool {
        !self.actors.is_empty() || !self.ends.is_empty()
    }

    pub fn await_start(&mut self, reply: Reply<Result<(), StopReason>>, wakeups: &mut Wakeups) {
        reply.wait_in(&mut self.starts, wakeups);
    }

    pub fn await_end(&mut self, reply: Reply<StopReason>, wakeups: &mut Wakeups) {
        reply.wait_in(&mut self.ends, wakeups);
    }

    pub fn started(&mut self, wakeups: &mut Wakeups) {
        self.starts.drain(..).for_each(|reply| reply.send_with(Ok(()), wakeups));
    }

    pub fn ended(self, actor: ActorId, reason: &StopReason) {
        for Watcher { actor: watcher, linked } in self.actors.into_values() {
            if let Some(watcher) = watcher.upgrade() {
                watcher.notify(Exit { actor, reason: reason.clone(), linked });
            }
        }
        self.starts.into_iter().for_each(|reply| reply.send(Err(reason.clone())));
        self.ends.into_iter().for_each(|reply| reply.send(reason.clone()));
    }
}

#[cfg(all(test, feature = "multi-thread"))]
mod tests {
    use super::*;
    use crate::dummy::Dummy;
    use crate::limit::LIMIT;
    use crate::mailbox::Mailbox;
    use crate::platform::Shared;

    fn id(number: usize) -> ActorId {
        ActorId { number: number as u64, type_name: "" }
    }

    #[test]
    fn one_watcher_past_the_limit_is_refused_unless_others_have_gone() {
        let live: Shared<dyn Control> = Mailbox::<Dummy>::new(1);
        let gone: WeakShared<dyn Control> = WeakShared::<Mailbox<Dummy>>::new();
        for (watcher, has_room) in [(Shared::downgrade(&live), false), (gone, true)] {
            let mut watchers = Watchers::default();
            (0..LIMIT).for_each(|number| watchers.add(id(number), watcher.clone(), false).unwrap());
            assert!(watchers.add(id(0), watcher.clone(), false).is_ok());
            assert_eq!(watchers.add(id(LIMIT), watcher, false).is_ok(), has_room);
        }
    }

    #[test]
    fn a_link_outranks_a_watch_and_unlinking_leaves_a_mere_watch() {
        let mut watchers = Watchers::default();
        for (number, linked) in [(1, false), (1, true), (1, false), (2, false), (3, false)] {
            watchers.add(id(number), WeakShared::<Mailbox<Dummy>>::new(), linked).unwrap();
        }
        [(1, true), (2, true), (3, false)]
            .into_iter()
            .for_each(|(number, only_link)| watchers.remove(id(number), only_link));
        assert!(watchers.actors.keys().eq([&2]));
    }
}
