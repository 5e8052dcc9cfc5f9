//! Intents: the commands to send, and the deadlines to set or cancel, once a saga's event is durable.

use alloc::vec::Vec;
use core::any::{TypeId, type_name};
use core::marker::PhantomData;

use super::aggregate::IdentifiedBy;
use super::call::CallOptions;
use super::codec::{self, Stored};
use super::error::Error;
use super::key::id_bytes;
use super::saga::{AwaitedBy, GivenUpBy, Saga, SentBy};
use super::time::Timestamp;

pub(crate) const MAX_INTENTS: usize = 1_000;

/// Collects a saga's intents: the commands to send and the deadlines to set or cancel after one event, up to 1,000.
///
/// The intents are stored in the same commit as the event, and carried out afterwards. If any of them cannot be stored,
/// none is, and the saga's failure policy applies.
///
/// ```
/// # use book::*;
/// // In the saga's block, this is the body of the `#[intent]` method.
/// # fn intent(book: &Barcode, event: &LoanEvent, next: &mut bombay::Intents<Loan>) {
/// match *event {
///     LoanEvent::Began { until } => next.set_deadline(until, DueDate),
///     LoanEvent::RanOut => next.send(book, MarkOverdue),
///     LoanEvent::Ended => next.finish(),
/// }
/// # }
/// ```
pub struct Intents<S> {
    collected: Result<Vec<Intent>, Error>,
    saga: PhantomData<fn(S)>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Intent {
    Send { command: TypeId, type_name: &'static str, id: Vec<u8>, payload: Vec<u8>, options: CallOptions },
    SetDeadline { name: &'static str, at: Timestamp, payload: Vec<u8> },
    CancelDeadline { name: &'static str },
    Finish,
}

impl<S> Intents<S> {
    pub(crate) fn collect(fill: impl FnOnce(&mut Self)) -> Result<Vec<Intent>, Error> {
        let mut intents = Self { collected: Ok(Vec::new()), saga: PhantomData };
        fill(&mut intents);
        intents.collected
    }

    /// Sends `command` to the instance `id` of the command's target. The command takes effect exactly once.
    ///
    /// See [`Intents`] for an example.
    pub fn send<C: SentBy<S, To: IdentifiedBy<I>> + Stored, I>(&mut self, id: &I, command: C) {
        self.push_command(id, command, CallOptions::default());
    }

    /// Like [`send`](Self::send), with a time limit or a retry policy. If the command is given up, the saga's
    /// `#[given_up]` method for it is called.
    ///
    /// ```
    /// # use book::*;
    /// # use bombay::{CallOptions, GivenUp, Intents, Recorded, Retry};
    /// # #[derive(bombay::Event, Debug, serde::Serialize, serde::Deserialize)] enum RecallEvent { Began, Failed }
    /// # #[derive(Debug, Default)] struct Recall;
    /// # #[bombay::saga(name = "recall", key = Barcode, event = RecallEvent, sends(Book: [Return]))]
    /// # impl Recall {
    /// # #[on(Book)] fn book(&self, _: &Recorded<Book>) -> Option<RecallEvent> { None }
    /// #[intent]
    /// fn intent(&self, book: &Barcode, event: &RecallEvent, next: &mut Intents<Self>) {
    ///     if let RecallEvent::Began = event {
    ///         next.send_with(book, Return, CallOptions::default().retry(Retry::attempts(3)));
    ///     }
    /// }
    ///
    /// #[given_up]
    /// fn given_up(&self, _: &GivenUp<Book, Return>) -> RecallEvent { RecallEvent::Failed }
    /// # }
    /// # fn main() {}
    /// ```
    pub fn send_with<C, I>(&mut self, id: &I, command: C, options: CallOptions)
    where
        C: SentBy<S, To: IdentifiedBy<I>> + GivenUpBy<S> + Stored,
    {
        self.push_command(id, command, options);
    }

    fn push_command<C: SentBy<S, To: IdentifiedBy<I>> + Stored, I>(
        &mut self,
        id: &I,
        command: C,
        options: CallOptions,
    ) {
        self.push(|| {
            Ok(Intent::Send {
                command: TypeId::of::<C>(),
                type_name: type_name::<C>(),
                id: id_bytes(C::To::id(id))?,
                payload: codec::encode_command(&command)?,
                options,
            })
        });
    }

    /// Sets the deadline `D` to fire at `at`. A saga instance has at most one pending deadline of each type, so this
    /// replaces an earlier `D` that has not fired.
    ///
    /// See [`Intents`] for an example.
    #[doc(alias = "timer")]
    pub fn set_deadline<D: AwaitedBy<S> + Stored>(&mut self, at: Timestamp, deadline: D) {
        self.push(|| Ok(Intent::SetDeadline { name: D::DEADLINE, at, payload: codec::encode_value(&deadline)? }));
    }

    /// Cancels the saga instance's deadline of the type `D`, if one is pending.
    ///
    /// ```
    /// # use book::*;
    /// fn lend_without_limit(next: &mut bombay::Intents<Loan>) {
    ///     next.cancel_deadline::<DueDate>();
    /// }
    /// ```
    pub fn cancel_deadline<D: AwaitedBy<S>>(&mut self) {
        self.push(|| Ok(Intent::CancelDeadline { name: D::DEADLINE }));
    }

    /// Ends this instance of the saga. Its deadlines are cancelled, and the next event with the same key starts again
    /// from the initial state. Commands passed to [`send`](Self::send) are still sent.
    ///
    /// See [`Intents`] for an example.
    pub fn finish(&mut self)
    where
        S: Saga,
    {
        self.push(|| Ok(Intent::Finish));
    }

    fn push(&mut self, intent: impl FnOnce() -> Result<Intent, Error>) {
        let Ok(collected) = &mut self.collected else { return };
        match intent() {
            Ok(intent) if collected.len() < MAX_INTENTS => collected.push(intent),
            Ok(_) => self.collected = Err(Error::TooMany(MAX_INTENTS)),
            Err(error) => self.collected = Err(error),
        }
    }
}
