//! The bound on each of the runtime's lists, so that none grows without end.

/// The most entries in any one list: waiting sends, watchers, children, jobs, names or subscribers.
pub(crate) const LIMIT: usize = 65_536;

/// The error when one of the runtime's lists, such as an actor's watchers or a topic's subscribers, is full. Each list
/// holds at most 65,536 entries.
///
/// [`Topic::subscribe`](crate::Topic::subscribe) returns it, for example: see [`Topic`](crate::Topic).
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("there are {LIMIT} {0} already, which is the limit")]
pub struct LimitReached(&'static str);

/// Decides when a list is cleared of its dead entries: each time it has doubled, and when it is full.
#[derive(Default)]
pub(crate) struct Pruning {
    due_at: usize,
}

impl Pruning {
    /// Fails if a list of `len` entries is full, after calling `prune` if that is due. `prune` removes the dead entries
    /// and returns the new length. `things` names the entries in the error.
    pub fn make_room(
        &mut self,
        things: &'static str,
        len: usize,
        prune: impl FnOnce() -> usize,
    ) -> Result<(), LimitReached> {
        if len < self.due_at {
            return Ok(());
        }
        let len = prune();
        self.due_at = (2 * len).clamp(8, LIMIT);
        check(things, len)
    }
}

/// Fails if a list of `len` entries is full. `things` names the entries in the error.
pub(crate) fn check(things: &'static str, len: usize) -> Result<(), LimitReached> {
    if len < LIMIT { Ok(()) } else { Err(LimitReached(things)) }
}
