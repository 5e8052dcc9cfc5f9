//! Tells whether a principal has the node to itself. It may then have more work under way, which the store and the
//! consumers handle in larger batches, and so faster.

use std::time::{Duration, Instant};

use super::Account;

/// A principal that is alone may have this many times the turns, and the recent commands.
pub(super) const LONE_FACTOR: u32 = 32;
/// A principal is alone once no other has been active for this long.
const SILENCE: Duration = Duration::from_secs(60);

/// Who has been active lately, among principals or among tenants.
pub(super) struct Company<T> {
    /// The one that was active last, and when.
    latest: Option<(T, Instant)>,
    /// When any other was active last.
    other: Option<Instant>,
}

impl<T> Default for Company<T> {
    fn default() -> Self {
        Self { latest: None, other: None }
    }
}

impl<T: Clone + PartialEq> Company<T> {
    /// Notes that `who` is active, and returns whether it is alone.
    pub(super) fn enter(&mut self, who: &T, now: Instant) -> bool {
        if let Some((_, active)) = self.latest.replace((who.clone(), now)).filter(|(last, _)| last != who) {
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
        let alone = steps.map(|(id, seconds)| company.enter(&id, start + Duration::from_secs(seconds)));
        assert_eq!(alone, [true, true, false, false, false, true, true]);
    }
}
