//! [`Flow`], through which a workflow's function reaches everything outside itself.

use std::future::pending;
use std::marker::PhantomData;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::{self, Either};
use nexus::EventOf;

use super::definition::{AskedBy, ChildOf, HeardBy, SignalOf, Workflow, instance_of};
use super::futures::{Call, Child, Sleep, StepHandle, Wait};
use super::ledger::{JournalSize, MAX_BYTES, MAX_ENTRIES};
use super::steps::{CommandType, CommandTypes, SharedSteps};
use super::transaction::Transaction;
use crate::bus::stream::StreamKind;
use crate::domain::aggregate::IdentifiedBy;
use crate::domain::call::Returns;
use crate::domain::codec;
use crate::domain::failed::Failed;
use crate::domain::key::id_bytes;
use crate::domain::tenant;
use crate::engine::journal::record;
use crate::engine::journal::workflow::{Arrival, Awaited};
use crate::{Aggregate, CommandId, Recorded, Stored, Target, Timestamp};

/// The first parameter of a [workflow](macro@crate::workflow)'s function, and its only way to wait, to act, to tell the
/// time and to draw a random number.
///
/// To go on after a crash or a long wait, the function is run again from its start. Each step that has ended then gives
/// the value that it gave the first time, and does nothing. So the function must not depend on anything else.
pub struct Flow<W> {
    steps: SharedSteps,
    workflow: PhantomData<fn(W)>,
}

/// Which of the two futures of a [race](Flow::race) has ended first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Winner<A, B> {
    /// The first one, with its output.
    First(A),
    /// The second one, with its output.
    Second(B),
}

type CallTo<T, C, K> = Call<<T as Returns<C, K>>::Output, <T as Target>::Refusal>;

impl<W: Workflow> Flow<W> {
    pub(super) fn new(steps: SharedSteps) -> Self {
        Self { steps, workflow: PhantomData }
    }

    /// Sends `command` to the instance `id` of an aggregate or effect, and gives what the effect returns. The command is
    /// tried until it is answered, unless it has a [`timeout`](Call::timeout) or a [`retry`](Call::retry) policy.
    #[track_caller]
    pub fn ask<C, I, K>(&self, id: &I, command: C) -> CallTo<C::To, C, K>
    where
        C: AskedBy<W, To: IdentifiedBy<I> + Returns<C, K>> + Stored,
    {
        let kind = if C::To::IS_EFFECT { StreamKind::Effect } else { StreamKind::Aggregate };
        let request = id_bytes(C::To::id(id)).and_then(|id| {
            let types = CommandTypes::One(CommandType::of::<C>(C::To::NAMES));
            Ok((kind.stream(C::To::NAME, &id), codec::encode_command(&command)?, types))
        });
        Call::new(StepHandle::new(&self.steps), request)
    }

    /// Begins a transaction: one step with commands to several aggregates, which take effect together or not at all.
    #[track_caller]
    pub fn transaction(&self) -> Transaction<W> {
        Transaction::new(StepHandle::new(&self.steps))
    }

    /// Waits for the first event of the aggregate `A` that is `wanted`. One that has come since the instance started
    /// counts too, unless an earlier wait has taken it.
    #[track_caller]
    pub fn event<A: Aggregate + HeardBy<W>>(
        &self,
        wanted: impl Fn(&EventOf<A>) -> bool + Send + Sync + 'static,
    ) -> Wait<Recorded<A>> {
        let prefix = StreamKind::Aggregate.prefix(A::NAME);
        let take = move |arrival: &Arrival| match arrival {
            Arrival::Event(event) if tenant::bare(&event.stream).starts_with(&prefix) => {
                Ok(Some(record::recorded::<A>(event)?).filter(|recorded| wanted(&recorded.event)))
            }
            _ => Ok(None),
        };
        Wait::new(StepHandle::new(&self.steps), Awaited::Event(A::NAME.into()), Box::new(take))
    }

    /// Waits for the next signal of the type `S`. One that has come already counts too.
    #[track_caller]
    pub fn signal<S: SignalOf<W> + Stored>(&self) -> Wait<S> {
        let take = |arrival: &Arrival| match arrival {
            Arrival::Signal(name, value) if name == S::SIGNAL => codec::decode(value).map(Some),
            _ => Ok(None),
        };
        Wait::new(StepHandle::new(&self.steps), Awaited::Signal(S::SIGNAL.into()), Box::new(take))
    }

    /// Waits for `duration` from [now](Self::now).
    #[track_caller]
    pub fn sleep(&self, duration: Duration) -> Sleep {
        self.sleep_until(self.now() + duration)
    }

    /// Waits until `time`.
    #[track_caller]
    pub fn sleep_until(&self, time: Timestamp) -> Sleep {
        Sleep(Wait::new(StepHandle::new(&self.steps), Awaited::Time, Box::new(|_| Ok(None))).until(time))
    }

    /// Starts the instance `key` of the workflow `C`, and gives its result. It fails with [`Failed::KeyReused`] if that
    /// instance has been started before. Dropping the future cancels the child.
    #[track_caller]
    pub fn child<C: Workflow + ChildOf<W>>(&self, key: &C::Key, input: C::Input) -> Child<C::Output> {
        let request = instance_of::<C>(key).and_then(|child| Ok((child, codec::encode_value(&input)?)));
        Child::new(StepHandle::new(&self.steps), request)
    }

    /// Runs two futures until one ends, and drops the other, which cancels its steps. A call that is cancelled in this
    /// way may have happened; its [`timeout`](Call::timeout) would tell.
    pub async fn race<A: Future, B: Future>(&self, first: A, second: B) -> Winner<A::Output, B::Output> {
        match future::select(pin!(first), pin!(second)).await {
            Either::Left((output, _)) => Winner::First(output),
            Either::Right((output, _)) => Winner::Second(output),
        }
    }

    /// Runs two futures side by side, until both have ended.
    pub fn join<A: Future, B: Future>(&self, first: A, second: B) -> impl Future<Output = (A::Output, B::Output)> {
        future::join(first, second)
    }

    /// Runs up to 1,000 futures side by side, and gives their outputs in the same order.
    pub fn join_all<F: Future>(&self, futures: impl IntoIterator<Item = F>) -> impl Future<Output = Vec<F::Output>> {
        future::join_all(futures)
    }

    /// The time of what the instance has last waited for or, before that, of its start. It never goes back.
    pub fn now(&self) -> Timestamp {
        self.steps.lock().now
    }

    /// A new key that no other call of this method gives, in any instance. Pass it to an outside system to name
    /// something that a later step refers to. It is no secret.
    pub fn idempotency_key(&self) -> CommandId {
        format!("{:032x}", self.steps.lock().draw()).into()
    }

    /// A random number. It is not fit for cryptography.
    pub fn random(&self) -> u64 {
        self.steps.lock().draw() as u64
    }

    /// Marks a change of the function. It is false for an instance that had passed this place before the change, which
    /// must go on the old way, and true for any other.
    pub fn changed(&self, name: &str) -> bool {
        self.steps.lock().has_change(name)
    }

    /// Whether the journal has used half of its room. A workflow that loops should then [`continue_as_new`](Self::continue_as_new).
    pub fn is_journal_long(&self) -> bool {
        let JournalSize { entries, bytes } = self.steps.lock().size;
        entries >= MAX_ENTRIES / 2 || bytes >= MAX_BYTES / 2
    }

    /// Drops the events that have come and that no wait has taken. A long-lived workflow calls this before it continues as new,
    /// or the events that it never waits for would pile up.
    pub fn discard_events(&self) {
        self.steps.lock().arrivals.retain(|_, arrival| !matches!(**arrival, Arrival::Event(_)));
    }

    /// Ends this run of the function, and starts it again with `input` and an empty journal. Events and signals that no
    /// wait has taken are kept for the new run. Write `return flow.continue_as_new(input).await`.
    #[track_caller]
    pub fn continue_as_new(&self, input: W::Input) -> impl Future<Output = Result<W::Output, Failed>> + use<W> {
        let (step, steps, input) = (StepHandle::new(&self.steps), self.steps.clone(), codec::encode_value(&input));
        async move {
            if let Poll::Ready(input) = step.or_stop(input) {
                steps.lock().turn.next_input = Some(input);
            }
            pending().await
        }
    }
}
