//! Something that a node offers for as long as a value lives. Declaring can block, so it is a chore.

use alloc::boxed::Box;
use core::fmt;

use tokio::sync::oneshot;
use zenoh::Session;

use super::Node;
use crate::remote::Error;

type Undo = Box<dyn FnOnce(&Node) + Send + Sync>;

/// Undeclares when it is dropped. Until then it keeps its node open.
#[must_use = "dropping it undeclares it"]
pub struct Declared {
    undo: Option<Undo>,
    node: Node,
}

impl Node {
    /// Has `declare` run soon. `local` is dropped along with the `Declared`, and Zenoh's part soon after.
    pub(super) fn declare<T: Send + 'static>(
        &self,
        local: impl Send + Sync + 'static,
        declare: impl FnOnce(&Session) -> zenoh::Result<T> + Send + 'static,
    ) -> Result<Declared, Error> {
        if self.core().is_closing() {
            return Err(Error::Closed);
        }
        let share = self.core().declared.take(0).ok_or(Error::Full)?;
        let (keep, kept) = oneshot::channel();
        // With a checked key, declaring fails only on a closed session.
        self.core().chores.push(move |session| drop(keep.send(declare(session))));
        let undo = move |node: &Node| {
            node.core().chores.push(move |_| drop((kept, share)));
            drop(local);
        };
        Ok(Declared { undo: Some(Box::new(undo)), node: self.clone() })
    }
}

impl Drop for Declared {
    fn drop(&mut self) {
        if let Some(undo) = self.undo.take() {
            undo(&self.node);
        }
    }
}

impl fmt::Debug for Declared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Declared")
    }
}
