//! Detects deadlocks: refuses an ask that could never be answered.
//!
//! Every build refuses an actor's ask to itself. A debug build also keeps a wait-for graph of the actors, and refuses
//! the ask that would close a cycle, so the graph never has one.

use alloc::boxed::Box;

use crate::platform::CurrentActor;
use crate::{ActorId, Answer};

pub use graph::WaitEdge;

/// An ask that an actor is waiting on. The actor takes no other message meanwhile, so the ask can cause a deadlock.
pub struct PendingAsk {
    asker: u64,
    pub target: u64,
    edge: WaitEdge,
}

impl PendingAsk {
    #[inline]
    pub fn by_current_actor<T>(answer: &Answer<T>) -> Option<Self> {
        let asker = CurrentActor::get().actor;
        (asker != 0).then(|| {
            let edge = WaitEdge::reserve(asker);
            if cfg!(debug_assertions) {
                answer.hold(edge.share());
            }
            Self { asker, target: u64::MAX, edge }
        })
    }

    /// Records which actor is asked. Returns a copy of the wait-for edge, to be stored with the message. If the ask
    /// would close a cycle, the error lists the actors in that cycle.
    pub fn set_target(&mut self, target: ActorId) -> Result<WaitEdge, Box<[ActorId]>> {
        if self.asker == target.number {
            return Err(Box::new([target]));
        }
        self.target = target.number;
        self.edge.connect(target).map(|()| self.edge.share())
    }
}

#[cfg(debug_assertions)]
mod graph {
    use alloc::boxed::Box;
    use alloc::collections::BTreeMap;
    use alloc::vec::Vec;

    use hashbrown::HashTable;

    use crate::ActorId;
    use crate::platform::{StaticMutex, unique_number};

    /// One entry for each ask that an actor is waiting on, found by the asker's number.
    static WAITS: StaticMutex<HashTable<(Key, ActorId)>> = StaticMutex::new(HashTable::new());

    #[derive(Clone, Copy, PartialEq)]
    struct Key {
        asker: u64,
        ask: u64,
    }

    fn hash(asker: u64) -> u64 {
        asker.wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    /// An edge of the wait-for graph, from the asker to its target.
    ///
    /// The ask, its message and its reply port each hold a copy, and the first copy to be dropped removes the edge. The
    /// message holds a copy because, once its handler has returned, the target may have passed the reply port to
    /// another actor, and the asker then no longer waits for the target.
    pub struct WaitEdge(Option<Key>);

    impl WaitEdge {
        pub const NONE: Self = Self(None);

        pub(super) fn reserve(asker: u64) -> Self {
            Self(Some(Key { asker, ask: unique_number() }))
        }

        pub(super) fn share(&self) -> Self {
            Self(self.0)
        }

        pub(super) fn connect(&self, target: ActorId) -> Result<(), Box<[ActorId]>> {
            let Some(key) = self.0 else { return Ok(()) };
            let mut waits = WAITS.lock();
            // Maps each actor that the target waits for, directly or not, to the actor from which the search reached
            // it.
            let mut reached = BTreeMap::new();
            let mut unvisited = Vec::new();
            let mut next = Some(target);
            while let Some(actor) = next {
                if actor.number == key.asker {
                    let trail = core::iter::successors(next, |actor| reached.get(actor).copied());
                    let mut members: Vec<_> = trail.collect();
                    members[1..].reverse();
                    return Err(members.into());
                }
                for (wait, awaited) in waits.iter_hash(hash(actor.number)) {
                    if wait.asker == actor.number && reached.insert(*awaited, actor).is_none() {
                        unvisited.push(*awaited);
                    }
                }
                next = unvisited.pop();
            }
            waits.insert_unique(hash(key.asker), (key, target), |(key, _)| hash(key.asker));
            Ok(())
        }
    }

    impl Drop for WaitEdge {
        fn drop(&mut self) {
            if let Some(key) = self.0
                && let Ok(entry) = WAITS.lock().find_entry(hash(key.asker), |(held, _)| *held == key)
            {
                entry.remove();
            }
        }
    }
}

#[cfg(not(debug_assertions))]
mod graph {
    use alloc::boxed::Box;

    use crate::ActorId;

    /// A release build keeps no wait-for graph, so its edge is empty.
    pub struct WaitEdge;

    impl WaitEdge {
        pub const NONE: Self = Self;

        pub(super) fn reserve(_: u64) -> Self {
            Self
        }

        pub(super) fn share(&self) -> Self {
            Self
        }

        pub(super) fn connect(&self, _: ActorId) -> Result<(), Box<[ActorId]>> {
            Ok(())
        }
    }
}
