//! Everything that an actor's loop can receive from its mailbox.

use alloc::boxed::Box;

use crate::observe::Trace;
use crate::send::WaitEdge;
use crate::{Exit, Msg};

/// What an actor's loop receives: a message or a system signal. Only a message counts against the mailbox's capacity.
/// The rare variant is boxed to keep each entry of the queue small.
pub enum Signal<Slot> {
    Message(Slot),
    /// A watched or linked actor has ended. The signal is queued behind any messages that the ended actor had sent.
    Exit(Box<Exit>),
}

/// One entry of a mailbox's queue: a signal, its sender's tracing span, and the edge that deadlock detection keeps for
/// an ask. `trace` and `edge` take no space in a release build without `tracing`.
pub struct Envelope<M: Msg> {
    pub signal: Signal<M::Slot>,
    pub trace: Trace,
    pub edge: WaitEdge,
}

impl<M: Msg> Envelope<M> {
    pub fn system(signal: Signal<M::Slot>) -> Self {
        Self { signal, trace: Trace::none(), edge: WaitEdge::NONE }
    }

    pub fn into_message(self) -> Option<M> {
        match self.signal {
            Signal::Message(slot) => Some(M::unpack(slot)),
            Signal::Exit(_) => None,
        }
    }

    #[inline]
    pub fn is_message(&self) -> bool {
        matches!(self.signal, Signal::Message(_))
    }
}
