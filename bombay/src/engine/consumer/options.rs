//! The settings of a saga, projection or sink.

use std::time::Duration;

pub(super) const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(60);

/// What a consumer does with an event that it cannot handle.
///
/// See [`ConsumerOptions`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnFailure {
    /// The event becomes a dead letter, and the consumer goes on with all later events.
    Skip,
    /// The event becomes a dead letter that is retried. Later events of the same key (the same aggregate or saga
    /// instance) are parked: they wait behind the dead letter. Events of other keys go on.
    Retry {
        /// The wait before the first retry. It doubles each time, up to an hour.
        delay: Duration,
        /// How many retries are made before the dead letter is left to an operator.
        max: u32,
    },
    /// The consumer stops just before the event, until [`Bus::resume`](crate::Bus::resume) or the bus's next start. If
    /// the event is a named [tenant](crate::Bus::tenant)'s, it stops only for that tenant.
    Stop,
}

/// What a consumer without a checkpoint does about the records that are in the log already.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum History {
    Read,
    Skip,
    SkipUnlessRebuilding,
    /// Fold them, and send nothing for them.
    Follow,
}

/// How many calls a consumer with a sliding window makes at once.
#[derive(Clone, Copy)]
pub(crate) struct Concurrency {
    pub(super) most: usize,
    /// It makes one at a time unless a call has been under way for this long.
    pub(super) after: Duration,
    /// Whether a crash repeats the calls that are not committed, so that `commit_every` bounds their number.
    pub(super) is_repeated: bool,
}

impl Concurrency {
    pub(super) const fn always(most: usize) -> Self {
        Self { most, after: Duration::ZERO, is_repeated: true }
    }
}

/// Settings of a saga, workflow, projection or sink.
///
/// ```
/// # use book::*;
/// use bombay::{ConsumerOptions, OnFailure, Options};
///
/// let options = Options::new("library-data")
///     .consumers(ConsumerOptions::default().on_failure(OnFailure::Stop))
///     .consumer::<Loan>(ConsumerOptions::default().follow_history());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ConsumerOptions {
    pub(super) on_failure: OnFailure,
    pub(super) commit_every: usize,
    pub(super) commit_after: Vec<String>,
    concurrency: Option<usize>,
    pub(super) max_parked: usize,
    pub(super) history: History,
    pub(super) time_limit: Duration,
}

impl Default for ConsumerOptions {
    fn default() -> Self {
        Self {
            on_failure: OnFailure::Retry { delay: Duration::from_secs(1), max: 8 },
            commit_every: 1_024,
            commit_after: Vec::new(),
            concurrency: None,
            max_parked: 10_000,
            history: History::Read,
            time_limit: DEFAULT_TIME_LIMIT,
        }
    }
}

impl ConsumerOptions {
    /// What the consumer does with an event that it cannot handle. The default is to retry 8 times, first after a
    /// second.
    pub fn on_failure(self, on_failure: OnFailure) -> Self {
        Self { on_failure, ..self }
    }

    /// While the consumer is catching up, it commits after this many records of the log; 1,024 by default.
    /// It also commits whenever it reaches the end of the log.
    pub fn commit_every(self, records: usize) -> Self {
        Self { commit_every: records.max(1), ..self }
    }

    /// Makes the consumer also commit right after each event with this stored name.
    pub fn commit_after(mut self, event: impl Into<String>) -> Self {
        self.commit_after.push(event.into());
        self
    }

    /// How many keys are worked on at once: how many events a sink receives, or for how many of a saga's instances
    /// commands are on their way. The events of one key always go one at a time, in order.
    ///
    /// The default for commands is 1,024, or 8,192 for the calls of a workflow or of a saga that is ordered by target.
    /// A sink by default gets one event at a time, in the log's order, and up to 64
    /// only while one has taken over a second; under [`OnFailure::Stop`] not even then. A number that you give is never
    /// more than [`commit_every`](Self::commit_every).
    ///
    /// ```
    /// let side_by_side = bombay::ConsumerOptions::default().concurrency(32);
    /// ```
    pub fn concurrency(self, keys: usize) -> Self {
        Self { concurrency: Some(keys.max(1)), ..self }
    }

    pub(super) fn concurrency_or(&self, default: Concurrency) -> Concurrency {
        let wanted = self.concurrency.map_or(default, Concurrency::always);
        Concurrency {
            most: if wanted.is_repeated { wanted.most.min(self.commit_every) } else { wanted.most },
            ..wanted
        }
    }

    /// How many events may be parked, as dead letters that hold up their key or waiting behind one; 10,000 by default.
    /// The consumer stops rather than park more. Each named tenant may have as many, and it stops only for that one.
    pub fn max_parked(self, max_parked: usize) -> Self {
        Self { max_parked, ..self }
    }

    /// How long a sink may take over one event, and the interceptors over one command that the consumer sends; a minute
    /// by default. After that their future is dropped, and the event has [failed](Self::on_failure). `Duration::MAX`
    /// means no limit. A side effect has [a limit of its own](crate::Effect::TIME_LIMIT), and this one never cuts it
    /// short.
    ///
    /// ```
    /// let patient = bombay::ConsumerOptions::default().time_limit(std::time::Duration::from_secs(600));
    /// ```
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { time_limit: limit.max(Duration::from_millis(1)), ..self }
    }

    /// Makes the consumer begin at the end of the log on its very first start, so that a saga added to a running system
    /// does not act on past events.
    ///
    /// As a default for [all consumers](crate::Options::consumers) it does not apply to another version of a projection
    /// that the store already has, which is always rebuilt from the first event.
    pub fn skip_history(self) -> Self {
        Self { history: History::Skip, ..self }
    }

    /// Makes a saga, on its very first start, fold the events that are in the log already and send nothing for them. It
    /// regains each instance's state and pending deadlines. A deadline that was due before that start is handled at its
    /// place among the events, and sends nothing either.
    ///
    /// A projection reads the whole log as usual. Any other consumer has no state to regain, and
    /// [skips](Self::skip_history) the history.
    pub fn follow_history(self) -> Self {
        Self { history: History::Follow, ..self }
    }

    /// These settings as the default of a whole bus, and not as those of one consumer.
    pub(crate) fn for_all(self) -> Self {
        Self {
            history: if self.history == History::Skip { History::SkipUnlessRebuilding } else { self.history },
            ..self
        }
    }
}
