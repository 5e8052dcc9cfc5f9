//! The table of this node's entities. A live entity holds one of `max_live` permits, and the others wait for one.
//!
//! An id has one entry and one mailbox for as long as anything runs or waits for it, so its messages keep their order
//! from one incarnation to the next. Entries queue for a permit only while none is free and no entity is idle. The
//! table's lock is taken before a mailbox's, never after.

use alloc::collections::VecDeque;
use core::hash::BuildHasher;
use core::time::Duration;

use hashbrown::HashTable;
use slab::Slab;

use super::idle::IdleList;
use super::lifecycle::{Effect, Generation, Input, Stage};
use super::{EntityId, EntityOptions};
use crate::mailbox::Mailbox;
use crate::platform::{Hashing, Shared};
use crate::wakeups::Wakeups;
use crate::{Actor, SendErrorKind, StopReason};

/// When the table becomes empty, it frees its memory if it has room for more entries than this.
const KEPT_ENTRIES: usize = 64;

pub(super) struct Table<Id, A: Actor> {
    entries: Slab<Entry<Id, A>>,
    /// The keys of `entries`, looked up by the hash of the entry's id.
    keys: HashTable<usize>,
    hashing: Hashing,
    idle: IdleList,
    awaiting_permit: VecDeque<usize>,
    generation: Generation,
    /// How many permits are held.
    pub live: usize,
    pub closed: bool,
    pub options: EntityOptions,
    /// The tasks to wake once the table has been unlocked.
    pub wakeups: Wakeups,
}

struct Entry<Id, A: Actor> {
    id: Id,
    mailbox: Shared<Mailbox<A>>,
    stage: Stage,
    /// If this entity is being evicted, the key of the entry that gets its permit.
    successor: Option<usize>,
}

/// Identifies one incarnation: the key of its entry, and its generation, since keys are reused.
#[derive(Clone, Copy)]
pub(super) struct IncarnationKey {
    key: usize,
    pub generation: Generation,
}

/// An incarnation that the caller must start once it has unlocked the table.
pub(super) struct Launch<Id, A: Actor> {
    pub id: Id,
    pub incarnation: IncarnationKey,
    pub mailbox: Shared<Mailbox<A>>,
}

/// What the registry must do after an incarnation has retired.
pub(super) struct Retirement<Id, A: Actor> {
    /// The incarnations to start: one that gets the freed permit, and the next one of the same entity.
    pub launches: [Option<Launch<Id, A>>; 2],
    /// Whether the entry was removed from the table, so that the registry must close its mailbox.
    pub removed: bool,
}

impl<Id: EntityId, A: Actor> Table<Id, A> {
    pub fn new(options: EntityOptions) -> Self {
        Self {
            entries: Slab::new(),
            keys: HashTable::new(),
            hashing: Hashing::default(),
            idle: IdleList::default(),
            awaiting_permit: VecDeque::new(),
            generation: Generation::NONE,
            live: 0,
            closed: false,
            options,
            wakeups: Wakeups::default(),
        }
    }

    pub fn find(&self, id: &Id) -> Option<usize> {
        self.keys.find(self.hashing.hash_one(id), |&key| self.entries[key].id == *id).copied()
    }

    pub fn mailbox(&self, key: usize) -> &Shared<Mailbox<A>> {
        &self.entries[key].mailbox
    }

    /// Returns the key of the entry for `id`, and inserts the entry if there is none. A new entry requests a permit; if
    /// it gets one at once, a `Launch` for it is returned too.
    pub fn find_or_insert(&mut self, id: &Id, can_wait: bool) -> Result<(usize, Option<Launch<Id, A>>), SendErrorKind> {
        if self.closed {
            return Err(SendErrorKind::Unavailable(StopReason::Stopped));
        }
        if let Some(key) = self.find(id) {
            return Ok((key, None));
        }
        let must_queue = self.live >= self.options.max_live && self.idle.oldest().is_none();
        if must_queue && (!can_wait || self.awaiting_permit.len() >= self.options.max_waiting) {
            return Err(SendErrorKind::Busy);
        }
        let mailbox = Mailbox::for_entity(self.options.mailbox);
        let key = self.entries.insert(Entry { id: id.clone(), mailbox, stage: Stage::Inactive, successor: None });
        let hash = |&key: &usize| self.hashing.hash_one(&self.entries[key].id);
        self.keys.insert_unique(hash(&key), key, hash);
        Ok((key, self.request_permit(key)))
    }

    /// Takes an entity off the idle list, because a message was sent to it.
    pub fn touch(&mut self, key: usize) {
        self.idle.remove(key);
    }

    fn request_permit(&mut self, key: usize) -> Option<Launch<Id, A>> {
        if self.live < self.options.max_live {
            return self.grant_permit(key);
        }
        match self.idle.oldest() {
            Some((victim, _)) => self.evict(victim, key),
            None => self.awaiting_permit.push_back(key),
        }
        None
    }

    fn grant_permit(&mut self, key: usize) -> Option<Launch<Id, A>> {
        self.generation = self.generation.next();
        let incarnation = IncarnationKey { key, generation: self.generation };
        self.step(incarnation, Input::PermitGranted)?;
        self.live += 1;
        let entry = &self.entries[key];
        Some(Launch { id: entry.id.clone(), incarnation, mailbox: entry.mailbox.clone() })
    }

    /// Raises the number of permits to `permits` unless it is higher, and grants the new ones to the entries that wait.
    pub fn raise_max_live(&mut self, permits: usize) -> alloc::vec::Vec<Option<Launch<Id, A>>> {
        let added = permits.saturating_sub(self.options.max_live);
        self.options.max_live += added;
        (0..added).map_while(|_| self.awaiting_permit.pop_front().map(|key| self.grant_permit(key))).collect()
    }

    // The victim's permit is reserved for `successor`, so a victim that is slow to stop delays only that one entity.
    fn evict(&mut self, victim: usize, successor: usize) {
        self.entries[victim].successor = Some(successor);
        self.passivate(victim);
    }

    /// Begins to drain an entity, and returns whether it was active.
    pub fn passivate(&mut self, key: usize) -> bool {
        let generation = self.entries[key].stage.generation();
        generation.and_then(|generation| self.step(IncarnationKey { key, generation }, Input::Passivate)).is_some()
    }

    /// Advances an entry's lifecycle, and carries out the effects that concern its mailbox.
    pub fn step(&mut self, incarnation: IncarnationKey, input: Input) -> Option<Effect> {
        let entry = self.entries.get_mut(incarnation.key)?;
        let effect;
        (entry.stage, effect) = entry.stage.step(input, incarnation.generation);
        match effect? {
            Effect::OpenAdmission => entry.mailbox.open(&mut self.wakeups),
            Effect::CloseAdmission => {
                entry.mailbox.stop_with(&mut self.wakeups);
                self.idle.remove(incarnation.key);
            }
            Effect::Launch | Effect::ReleasePermit | Effect::ReleasePermitAndRefuse => {}
        }
        effect
    }

    /// Records that an incarnation has run out of messages. It is evicted at once if an entry waits for a permit.
    pub fn mark_idle(&mut self, incarnation: IncarnationKey, now: Duration) {
        let Some(entry) = self.entries.get(incarnation.key) else {
            return;
        };
        if entry.stage == Stage::Active(incarnation.generation) && !entry.mailbox.has_backlog() {
            match self.awaiting_permit.pop_front() {
                Some(successor) => self.evict(incarnation.key, successor),
                None => self.idle.push(incarnation.key, now),
            }
        }
    }

    /// Passivates up to 256 entities that have been idle for too long. Returns the time until the next one is due, or
    /// `None` if no entity is idle.
    pub fn sweep(&mut self, now: Duration) -> Option<Duration> {
        for _ in 0..256 {
            let (key, since) = self.idle.oldest()?;
            let left = self.options.idle_after.saturating_sub(now.saturating_sub(since));
            if !left.is_zero() {
                return Some(left);
            }
            self.passivate(key);
        }
        Some(Duration::ZERO)
    }

    /// Releases an incarnation's permit. If messages are left, the entity starts again, unless this incarnation failed
    /// to start or `made_no_progress`.
    pub fn retire(
        &mut self,
        incarnation: IncarnationKey,
        reason: &StopReason,
        made_no_progress: bool,
    ) -> Option<Retirement<Id, A>> {
        let effect = self.step(incarnation, Input::Retired)?;
        self.live -= 1;
        let next = self.entries[incarnation.key].successor.take().or_else(|| self.awaiting_permit.pop_front());
        let next_launch = next.and_then(|key| self.grant_permit(key));
        let mailbox = &self.entries[incarnation.key].mailbox;
        if effect == Effect::ReleasePermitAndRefuse || made_no_progress {
            mailbox.refuse_sends(reason, &mut self.wakeups);
        } else if mailbox.renew() {
            return Some(Retirement { launches: [next_launch, self.request_permit(incarnation.key)], removed: false });
        }
        self.remove(incarnation.key);
        Some(Retirement { launches: [next_launch, None], removed: true })
    }

    fn remove(&mut self, key: usize) {
        let entry = self.entries.remove(key);
        if let Ok(found) = self.keys.find_entry(self.hashing.hash_one(&entry.id), |&held| held == key) {
            found.remove();
        }
        if self.entries.is_empty() && self.entries.capacity() > KEPT_ENTRIES {
            (self.entries, self.keys, self.idle, self.awaiting_permit) = Default::default();
        }
    }

    /// Refuses every message from now on, and drains every entity.
    pub fn close(&mut self) {
        if !core::mem::replace(&mut self.closed, true) {
            self.entries.iter().for_each(|(_, entry)| entry.mailbox.stop_for_good(&mut self.wakeups));
        }
    }

    /// Closes and empties the table. Returns the entries that have no task, whose mailboxes the caller must close.
    pub fn clear(&mut self) -> alloc::vec::Vec<(Id, Shared<Mailbox<A>>)> {
        self.close();
        self.live = 0;
        (self.keys, self.idle, self.awaiting_permit) = Default::default();
        let entries = self.entries.drain().filter(|entry| entry.stage == Stage::Inactive);
        entries.map(|entry| (entry.id, entry.mailbox)).collect()
    }
}

#[cfg(all(test, feature = "multi-thread"))]
mod tests {
    use alloc::vec::Vec;

    use super::*;
    use crate::dummy::Dummy;

    fn with_active(entities: usize) -> (Table<usize, Dummy>, Vec<IncarnationKey>) {
        let mut table = Table::new(EntityOptions::default());
        let incarnations: Vec<IncarnationKey> =
            (0..entities).map(|id| table.find_or_insert(&id, true).unwrap().1.unwrap().incarnation).collect();
        incarnations.iter().for_each(|incarnation| _ = table.step(*incarnation, Input::Started));
        (table, incarnations)
    }

    #[test]
    fn each_incarnation_has_a_later_generation_and_one_that_drains_is_not_idle() {
        let (mut table, incarnations) = with_active(2);
        assert!(incarnations[0].generation < incarnations[1].generation);
        table.passivate(incarnations[0].key);
        table.mark_idle(incarnations[0], Duration::ZERO);
        assert!(table.idle.oldest().is_none());
    }

    #[test]
    fn only_a_large_table_gives_its_memory_back_and_only_once_it_is_empty() {
        for (entities, kept) in [(KEPT_ENTRIES, KEPT_ENTRIES), (KEPT_ENTRIES + 1, 0)] {
            let (mut table, incarnations) = with_active(entities);
            for (id, incarnation) in incarnations.into_iter().enumerate() {
                assert!(table.find(&id).is_some());
                table.step(incarnation, Input::Ended);
                table.retire(incarnation, &StopReason::Stopped, false);
            }
            assert_eq!(table.entries.capacity(), kept);
        }
    }
}
