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
use crate::{Aggregate, Recorded, Stored, Target, Timestamp};

/// The first parameter of a [workflow](macro@crate::workflow)'s function, and its only way to wait, to act, to tell the
/// time and to draw a random number.
///
/// To go on after a crash or a long wait, the function is run again from its start. Each step that has ended then gives
/// the value that it gave the first time, and does nothing. So the function must not depend on anything else.
///
/// ```
/// # use book::*;
/// # use bombay::workflow::{Failed, Flow};
/// #[bombay::workflow(name = "lending", sends(Book: [Lend, MarkOverdue]))]
/// async fn lending(flow: Flow<Lending>, book: Barcode, member: String) -> Result<(), Failed> {
///     flow.ask(&book, Lend { member }).await?;
///     flow.sleep(THREE_WEEKS).await?;
///     Ok(flow.ask(&book, MarkOverdue).await?)
/// }
/// # fn main() {}
/// ```
#[doc(alias = "WorkflowContext")]
pub struct Flow<W> {
    steps: SharedSteps,
    workflow: PhantomData<fn(W)>,
}

/// Which of the two futures of a [race](Flow::race) has ended first.
///
/// See [`Flow::race`] for an example.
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

    /// Sends `command` to the instance `id` of an aggregate or effect, and gives what the effect returns. The command
    /// is tried until it is answered, unless it has a [`timeout`](Call::timeout) or a [`retry`](Call::retry) policy.
    ///
    /// ```
    /// # use book::*;
    /// # use bombay::workflow::{Failed, Flow};
    /// # use std::time::Duration;
    /// #[bombay::workflow(name = "borrow", sends(Book: [Lend]))]
    /// async fn borrow(flow: Flow<Borrow>, book: Barcode, member: String) -> Result<bool, Failed> {
    ///     let lend = flow.ask(&book, Lend { member }).timeout(Duration::from_mins(5));
    ///     match lend.retry(bombay::Retry::attempts(3)).await {
    ///         Ok(()) => Ok(true),
    ///         Err(error) if error.refusal() == Some(&OnLoan) => Ok(false),
    ///         Err(error) => Err(error.into()),
    ///     }
    /// }
    /// # fn main() {}
    /// ```
    #[track_caller]
    #[doc(alias = "activity", alias = "execute_activity")]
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
    ///
    /// ```
    /// # use book::*;
    /// # use bombay::workflow::{Failed, Flow};
    /// #[bombay::workflow(name = "hand-over", sends(Book: [Return, Lend]))]
    /// async fn hand_over(flow: Flow<HandOver>, book: Barcode, member: String) -> Result<(), Failed> {
    ///     Ok(flow.transaction().ask(&book, Return).ask(&book, Lend { member }).await?)
    /// }
    /// # fn main() {}
    /// ```
    #[track_caller]
    pub fn transaction(&self) -> Transaction<W> {
        Transaction::new(StepHandle::new(&self.steps))
    }

    /// Waits for the first event of the aggregate `A` that is `wanted`. One that has come since the instance started
    /// counts too, unless an earlier wait has taken it.
    ///
    /// ```
    /// # use book::*;
    /// # use bombay::workflow::{Failed, Flow};
    /// #[bombay::workflow(name = "reservation", on(Book))]
    /// async fn reservation(flow: Flow<Reservation>, _book: Barcode) -> Result<bombay::Timestamp, Failed> {
    ///     let returned = flow.event::<Book>(|event| *event == BookEvent::Returned).timeout(THREE_WEEKS).await?;
    ///     Ok(returned.time())
    /// }
    /// # fn main() {}
    /// ```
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
    ///
    /// See [`Instance`](crate::workflow::Instance) for an example.
    #[track_caller]
    pub fn signal<S: SignalOf<W> + Stored>(&self) -> Wait<S> {
        let take = |arrival: &Arrival| match arrival {
            Arrival::Signal(name, value) if name == S::SIGNAL => codec::decode(value).map(Some),
            _ => Ok(None),
        };
        Wait::new(StepHandle::new(&self.steps), Awaited::Signal(S::SIGNAL.into()), Box::new(take))
    }

    /// Waits for `duration` from [now](Self::now).
    ///
    /// See [`Flow`] for an example.
    #[track_caller]
    #[doc(alias = "timer")]
    pub fn sleep(&self, duration: Duration) -> Sleep {
        self.sleep_until(self.now() + duration)
    }

    /// Waits until `time`.
    ///
    /// ```
    /// # use bombay::workflow::{Failed, Flow, Workflow};
    /// # async fn example(flow: Flow<impl Workflow>) -> Result<(), Failed> {
    /// # use std::time::Duration;
    /// let due = flow.now() + Duration::from_hours(21 * 24);
    /// flow.sleep_until(due - Duration::from_hours(24)).await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn sleep_until(&self, time: Timestamp) -> Sleep {
        Sleep(Wait::new(StepHandle::new(&self.steps), Awaited::Time, Box::new(|_| Ok(None))).until(time))
    }

    /// Starts the instance `key` of the workflow `C`, and gives its result. It fails with [`Failed::KeyReused`] if that
    /// instance has been started before. Dropping the future cancels the child.
    ///
    /// ```
    /// # use book::*;
    /// # use bombay::workflow::{Failed, Flow};
    /// # #[bombay::workflow(name = "purchase")]
    /// # async fn purchase(_flow: Flow<Purchase>, _book: Barcode, _title: String) -> Result<u32, Failed> { Ok(25) }
    /// #[bombay::workflow(name = "restock", children(Purchase))]
    /// async fn restock(flow: Flow<Restock>, _order: u32, books: Vec<(Barcode, String)>) -> Result<u32, Failed> {
    ///     let purchases = books.into_iter().map(|(book, title)| flow.child::<Purchase>(&book, title));
    ///     let prices = flow.join_all(purchases).await;
    ///     prices.into_iter().sum()
    /// }
    /// # fn main() {}
    /// ```
    #[track_caller]
    #[doc(alias = "child_workflow")]
    pub fn child<C: Workflow + ChildOf<W>>(&self, key: &C::Key, input: C::Input) -> Child<C::Output> {
        let request = instance_of::<C>(key).and_then(|child| Ok((child, codec::encode_value(&input)?)));
        Child::new(StepHandle::new(&self.steps), request)
    }

    /// Runs two futures until one ends, and drops the other, which cancels its steps. A call that is cancelled in this
    /// way may have happened; its [`timeout`](Call::timeout) would tell.
    ///
    /// ```
    /// # use book::*;
    /// # use bombay::workflow::{Failed, Flow};
    /// # use bombay::workflow::Winner;
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct Withdraw;
    /// #[bombay::workflow(name = "reservation", on(Book), signals(Withdraw))]
    /// async fn reservation(flow: Flow<Reservation>, _book: Barcode) -> Result<bool, Failed> {
    ///     let returned = flow.event::<Book>(|event| *event == BookEvent::Returned);
    ///     match flow.race(returned, flow.signal::<Withdraw>()).await {
    ///         Winner::First(returned) => returned.map(|_| true),
    ///         Winner::Second(withdrawn) => withdrawn.map(|_| false),
    ///     }
    /// }
    /// # fn main() {}
    /// ```
    #[doc(alias = "select")]
    pub async fn race<A: Future, B: Future>(&self, first: A, second: B) -> Winner<A::Output, B::Output> {
        match future::select(pin!(first), pin!(second)).await {
            Either::Left((output, _)) => Winner::First(output),
            Either::Right((output, _)) => Winner::Second(output),
        }
    }

    /// Runs two futures side by side, until both have ended.
    ///
    /// ```
    /// # use book::*;
    /// # use bombay::workflow::{Failed, Flow};
    /// #[bombay::workflow(name = "delivery", sends(Book: [Shelve]))]
    /// async fn delivery(flow: Flow<Delivery>, _number: u32) -> Result<(), Failed> {
    ///     let (first, second) = flow.join(flow.ask(&Barcode(1), Shelve), flow.ask(&Barcode(2), Shelve)).await;
    ///     Ok(first.and(second)?)
    /// }
    /// # fn main() {}
    /// ```
    pub fn join<A: Future, B: Future>(&self, first: A, second: B) -> impl Future<Output = (A::Output, B::Output)> {
        future::join(first, second)
    }

    /// Runs up to 1,000 futures side by side, and gives their outputs in the same order.
    ///
    /// See [`child`](Self::child) for an example.
    pub fn join_all<F: Future>(&self, futures: impl IntoIterator<Item = F>) -> impl Future<Output = Vec<F::Output>> {
        future::join_all(futures)
    }

    /// The time of what the instance has last waited for or, before that, of its start. It never goes back.
    ///
    /// See [`sleep_until`](Self::sleep_until) for an example.
    pub fn now(&self) -> Timestamp {
        self.steps.lock().now
    }

    /// A new key that no other call of this method gives, in any instance. Pass it to an outside system to name
    /// something that a later step refers to. It is no secret.
    ///
    /// ```
    /// # use bombay::workflow::{Failed, Flow, Workflow};
    /// # async fn example(flow: Flow<impl Workflow>) -> Result<(), Failed> {
    /// let (hold, payment) = (flow.idempotency_key(), flow.idempotency_key());
    /// assert_ne!(hold, payment); // Each time that the function runs again, it gets the same two.
    /// # Ok(()) }
    /// ```
    #[doc(alias = "uuid")]
    pub fn idempotency_key(&self) -> String {
        format!("{:032x}", self.steps.lock().draw())
    }

    /// A random number. It is not fit for cryptography.
    ///
    /// ```
    /// # use bombay::workflow::{Failed, Flow, Workflow};
    /// # async fn example(flow: Flow<impl Workflow>) -> Result<(), Failed> {
    /// let jitter = std::time::Duration::from_secs(flow.random() % 60);
    /// flow.sleep(jitter).await?;
    /// # Ok(()) }
    /// ```
    pub fn random(&self) -> u64 {
        self.steps.lock().draw() as u64
    }

    /// Marks a change of the function. It is false for an instance that had passed this place before the change, which
    /// must go on the old way, and true for any other.
    ///
    /// ```
    /// # use book::*;
    /// # use bombay::workflow::{Failed, Flow};
    /// # #[bombay::workflow(name = "lending", sends(Book: [Shelve, Lend]))]
    /// # async fn lending(flow: Flow<Lending>, book: Barcode, member: String) -> Result<(), Failed> {
    /// if flow.changed("shelve first") {
    ///     flow.ask(&book, Shelve).await?; // The new step, which older instances skip.
    /// }
    /// flow.ask(&book, Lend { member }).await?;
    /// # Ok(()) }
    /// # fn main() {}
    /// ```
    #[doc(alias = "patched", alias = "get_version")]
    pub fn changed(&self, name: &str) -> bool {
        self.steps.lock().has_change(name)
    }

    /// Whether the journal has used half of its room. A workflow that loops should then
    /// [`continue_as_new`](Self::continue_as_new).
    ///
    /// See [`continue_as_new`](Self::continue_as_new) for an example.
    #[doc(alias = "is_continue_as_new_suggested")]
    pub fn is_journal_long(&self) -> bool {
        let JournalSize { entries, bytes } = self.steps.lock().size;
        entries >= MAX_ENTRIES / 2 || bytes >= MAX_BYTES / 2
    }

    /// Drops the events that have come and that no wait has taken. A long-lived workflow calls this before it continues
    /// as new, or the events that it never waits for would pile up.
    ///
    /// See [`continue_as_new`](Self::continue_as_new) for an example.
    pub fn discard_events(&self) {
        self.steps.lock().arrivals.retain(|_, arrival| !matches!(**arrival, Arrival::Event(_)));
    }

    /// Ends this run of the function, and starts it again with `input` and an empty journal. Events and signals that no
    /// wait has taken are kept for the new run. Write `return flow.continue_as_new(input).await`.
    ///
    /// ```
    /// # use book::*;
    /// # use bombay::workflow::{Failed, Flow};
    /// #[bombay::workflow(name = "tally", on(Book))]
    /// async fn tally(flow: Flow<Tally>, _book: Barcode, mut returns: u64) -> Result<(), Failed> {
    ///     while !flow.is_journal_long() {
    ///         flow.event::<Book>(|event| *event == BookEvent::Returned).await?;
    ///         returns += 1;
    ///     }
    ///     flow.discard_events();
    ///     flow.continue_as_new(returns).await
    /// }
    /// # fn main() {}
    /// ```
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
