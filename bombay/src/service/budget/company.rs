//! Tells whether a principal has the node to itself. It may then have more work under way, which the store and the
//! consumers handle in larger batches, and so faster.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Account;

/// A principal that is alone may have this many times the turns, and the recent commands.
pub(super) const LONE_FACTOR: u32 = 32;
/// A principal is alone once no other has been active for this long.
const SILENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Company {
    /// The principal that was active last, and when.
    latest: Option<(Arc<str>, Instant)>,
    /// When any other principal was active last.
    other: Option<Instant>,
}

impl Company {
    /// Notes that `principal` is active, and returns whether it is alone.
    fn enter(&mut self, principal: &Arc<str>, now: Instant) -> bool {
        if let Some((_, active)) = self.latest.replace((principal.clone(), now)).filter(|(id, _)| id != principal) {
            self.other = Some(active);
        }
        self.other.is_none_or(|active| now.duration_since(active) >= SILENCE)
    }
}

impl Account {
    /// The permits that one turn or command takes, of a semaphore that has [`LONE_FACTOR`] for each.
    pub(super) fn permits_per_step(&self) -> u32 {
        let is_alone = self.owner.as_ref().is_some_and(|id| self.budget.company.lock().enter(id, Instant::now()));
        if is_alone { 1 } else { LONE_FACTOR }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_principal_is_alone_until_another_is_active_and_again_a_minute_later() {
        let (mut company, start) = (Company::default(), Instant::now());
        let steps = [("a", 0), ("a", 1), ("b", 2), ("a", 3), ("a", 61), ("a", 62), ("b", 122)];
        let alone = steps.map(|(id, seconds)| company.enter(&id.into(), start + Duration::from_secs(seconds)));
        assert_eq!(alone, [true, true, false, false, false, true, true]);
    }
}
