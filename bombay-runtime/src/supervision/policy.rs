//! Whether and when to restart, as a pure function of the policy, the past restarts and the time.

use alloc::collections::VecDeque;
use core::time::Duration;

use crate::StopReason;
use crate::limit::LIMIT;

/// When a supervisor restarts a child. A child that was stopped or killed through a reference is never restarted.
///
/// ```
/// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
/// # #[derive(Msg)] #[msg(crate = bombay)] enum ParserMsg { Parse(&'static str) }
/// # struct Parser;
/// # impl Actor for Parser { type Msg = ParserMsg; type Error = BoxError;
/// #     async fn handle(&mut self, msg: ParserMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
/// #         Ok(match msg { ParserMsg::Parse(text) => _ = text.parse::<u8>()? }) } }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let supervisor = Supervisor::new(Supervision::one_for_one());
/// let parser = supervisor.spawn_with(SpawnOptions::default(), Restart::Never, || async { Ok(Parser) });
/// parser.tell(ParserMsg::Parse("not a number")).await?;
/// assert!(parser.stopped().await.is_failure());
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Restart {
    /// Restart the child after a failure, and also after it has called `cx.stop()`.
    Always,
    /// Restart the child after an error or a panic.
    #[default]
    OnFailure,
    /// Never restart the child.
    Never,
}

/// The restart policy of a [`Supervisor`](crate::Supervisor): which children restart after a failure, how soon and how
/// often.
///
/// ```
/// # use {bombay_runtime::*, std::time::Duration};
/// let policy = Supervision::one_for_all()
///     .budget(3, Duration::from_secs(30))
///     .backoff(Duration::from_millis(100), Duration::from_secs(10));
/// let supervisor = Supervisor::new(policy);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Supervision {
    strategy: Strategy,
    max_restarts: usize,
    window: Duration,
    first_delay: Duration,
    max_delay: Duration,
    pub(crate) stop_within: Duration,
}

/// Which siblings restart along with a failed child: none, all, or those that were spawned after it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Strategy {
    Alone,
    WithAll,
    WithLater,
}

impl Supervision {
    fn new(strategy: Strategy) -> Self {
        Self {
            strategy,
            max_restarts: 10,
            window: Duration::from_secs(60),
            first_delay: Duration::from_millis(10),
            max_delay: Duration::from_secs(5),
            stop_within: Duration::from_secs(5),
        }
    }

    /// A policy that restarts only the child that failed.
    pub fn one_for_one() -> Self {
        Self::new(Strategy::Alone)
    }

    /// A policy that restarts every child when one fails. Each sibling first finishes the message that it is handling.
    pub fn one_for_all() -> Self {
        Self::new(Strategy::WithAll)
    }

    /// A policy that restarts the child that failed and the children that were spawned after it.
    pub fn rest_for_one() -> Self {
        Self::new(Strategy::WithLater)
    }

    /// Sets the restart budget. Once the supervisor has made `restarts` restarts within `window`, counted over all its
    /// children, it gives up at the next failure. The default is 10 restarts in a minute, and `restarts` is capped at
    /// 65,536. Siblings that restart along with a failed child are not counted.
    pub fn budget(mut self, restarts: usize, window: Duration) -> Self {
        (self.max_restarts, self.window) = (restarts.min(LIMIT), window);
        self
    }

    /// Sets the delay before a child restarts. The delay starts at `first` and doubles with each restart, up to `max`;
    /// the defaults are 10 ms and 5 s. Each delay is shortened at random by up to half. It goes back to `first` once
    /// the child has run for the whole `window` of the [`budget`](Self::budget).
    pub fn backoff(mut self, first: Duration, max: Duration) -> Self {
        (self.first_delay, self.max_delay) = (first, max.max(first));
        self
    }

    /// Sets how long the children have, in total, to stop before they are killed: 5 s by default. The limit applies
    /// when the supervisor gives up, or when the actor that owns the supervisor ends.
    pub fn stop_within(mut self, limit: Duration) -> Self {
        self.stop_within = limit;
        self
    }
}

/// The recent restarts of all the children of one supervisor.
#[derive(Default)]
pub(super) struct History {
    /// The times of the restarts within the window, oldest first.
    restarts: VecDeque<Duration>,
    /// When the backoff of the latest restart ends. Interrupted siblings restart at that time too.
    resume_at: Duration,
}

/// The restart rule and the backoff state of one child.
pub(super) struct ChildHistory {
    pub restart: Restart,
    /// How often the child has restarted since it last ran for a whole window. Each restart doubles its backoff.
    pub streak: u32,
    pub running_since: Duration,
}

#[derive(Debug, PartialEq)]
pub(super) enum Decision {
    End,
    Restart(Duration, Strategy),
    GiveUp,
}

impl Supervision {
    pub(super) fn decide(
        &self,
        history: &mut History,
        child: &mut ChildHistory,
        reason: &StopReason,
        now: Duration,
        random: u64,
    ) -> Decision {
        match (child.restart, reason) {
            (Restart::Never, _) | (_, StopReason::Killed) | (Restart::OnFailure, StopReason::Stopped) => {
                return Decision::End;
            }
            (_, StopReason::Sibling) => {
                return Decision::Restart(history.resume_at.saturating_sub(now), Strategy::Alone);
            }
            _ => {}
        }
        while history.restarts.pop_front_if(|then| now.saturating_sub(*then) >= self.window).is_some() {}
        if history.restarts.len() >= self.max_restarts {
            return Decision::GiveUp;
        }
        if now.saturating_sub(child.running_since) >= self.window {
            child.streak = 0;
        }
        let full = self.first_delay.saturating_mul(2_u32.saturating_pow(child.streak)).min(self.max_delay);
        let delay = full - full / 2048 * (random % 1025) as u32;
        history.restarts.push_back(now);
        history.resume_at = now.saturating_add(delay);
        child.streak = child.streak.saturating_add(1);
        child.running_since = history.resume_at;
        Decision::Restart(delay, self.strategy)
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::*;

    /// Returns the backoff in milliseconds after a failure at each of `seconds`, or `None` where the supervisor gives
    /// up.
    fn waits(policy: &Supervision, seconds: &[u64], random: u64) -> Vec<Option<u128>> {
        let mut history = History::default();
        let mut child = ChildHistory { restart: Restart::OnFailure, streak: 0, running_since: Duration::ZERO };
        let reason = StopReason::failed("broken");
        let wait = |&now| match policy.decide(&mut history, &mut child, &reason, Duration::from_secs(now), random) {
            Decision::Restart(delay, _) => Some(delay.as_millis()),
            _ => None,
        };
        seconds.iter().map(wait).collect()
    }

    #[test]
    fn the_wait_doubles_up_to_its_cap_and_starts_over_after_a_quiet_window() {
        let policy = Supervision::one_for_one().backoff(Duration::from_millis(100), Duration::from_millis(300));
        assert_eq!(waits(&policy, &[1, 2, 3, 4, 70], 0), [100, 200, 300, 300, 100].map(Some));
        assert_eq!(waits(&policy, &[1, 2], 1024), [50, 100].map(Some));
    }

    #[test]
    fn only_restarts_within_the_window_count_against_the_budget() {
        let policy =
            Supervision::one_for_one().budget(2, Duration::from_secs(10)).backoff(Duration::ZERO, Duration::ZERO);
        assert_eq!(waits(&policy, &[0, 5, 10, 14], 0), [Some(0), Some(0), Some(0), None]);
    }

    #[test]
    fn extreme_settings_do_not_overflow() {
        let policy =
            Supervision::one_for_one().budget(usize::MAX, Duration::MAX).backoff(Duration::MAX, Duration::ZERO);
        assert!(waits(&policy, &[u64::MAX; 40], u64::MAX).iter().all(Option::is_some));
    }
}
