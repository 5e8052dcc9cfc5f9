//! Zenoh declarations, such as tokens and subscribers, that last as long as a `Declared` value. Declaring and
//! undeclaring can block, so both run on the housekeeping thread.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use slab::Slab;
use zenoh::Session;

use super::Node;
use crate::remote::NodeError;

const MAX_DECLARED: usize = 4096;

type Declaration = Option<Box<dyn Send>>;

/// The Zenoh object behind each `Declared`. An entry is freed only once it has been undeclared, so `MAX_DECLARED` also
/// bounds the declaring and undeclaring that waits in the housekeeping queue.
#[derive(Default)]
pub(super) struct Declarations(Mutex<Slab<Declaration>>);

impl Declarations {
    fn lock(&self) -> MutexGuard<'_, Slab<Declaration>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn undeclare_all(&self) {
        let all: Vec<_> = self.lock().iter_mut().map(|(_, declaration)| declaration.take()).collect();
        drop(all);
    }
}

/// A guard for a served key, a subscription or an announcement. Dropping the guard withdraws the declaration; until
/// then, the guard keeps the node open.
#[must_use = "dropping it undeclares it"]
pub struct Declared {
    index: usize,
    _local: Box<dyn Send + Sync>,
    node: Node,
}

impl Node {
    /// Queues `declare` for the housekeeping thread. `local` is dropped along with the returned `Declared`, and the
    /// result of `declare` soon after.
    pub(super) fn declare<T: Send + 'static>(
        &self,
        local: impl Send + Sync + 'static,
        declare: impl FnOnce(&Session) -> zenoh::Result<T> + Send + 'static,
    ) -> Result<Declared, NodeError> {
        let core = self.core().clone();
        let index = match core.declarations.lock() {
            _ if core.is_closing() => return Err(NodeError::Closed),
            all if all.len() >= MAX_DECLARED => return Err(NodeError::Full),
            mut all => all.insert(None),
        };
        self.core().housekeeping.push(move |session| {
            // With a checked key, declaring fails only on a closed session.
            let declaration = Box::new(declare(session));
            core.declarations.lock()[index] = Some(declaration);
        });
        Ok(Declared { index, _local: Box::new(local), node: self.clone() })
    }
}

impl Drop for Declared {
    fn drop(&mut self) {
        let (core, index) = (self.node.core().clone(), self.index);
        self.node.core().housekeeping.push(move |_| {
            let _undeclared_after_the_lock = core.declarations.lock().remove(index);
        });
    }
}

impl fmt::Debug for Declared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Declared")
    }
}
