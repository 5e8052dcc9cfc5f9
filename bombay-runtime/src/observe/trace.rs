//! Carries a span from a sender to the handler.
//!
//! A span keeps its ancestors in memory, so the chain is cut after `MAX_HOPS` handlers. Otherwise actors that answer
//! each other for ever would never free a span.

use core::cell::Cell;
use core::pin::Pin;
use core::task::{Context, Poll};

use tracing::{Instrument, Span};

use crate::ActorId;

/// The most handlers in one chain of spans.
const MAX_HOPS: u8 = 64;

std::thread_local! {
    /// The depth, in its chain of spans, of the handler that is running on this thread.
    static HOPS: Cell<u8> = const { Cell::new(0) };
}

/// The sender's span, and that span's depth in its chain of handlers. A `Trace` is queued with each message.
pub struct Trace {
    sender: Span,
    hops: u8,
}

impl Trace {
    pub fn none() -> Self {
        Self { sender: Span::none(), hops: 0 }
    }

    #[inline]
    pub fn current() -> Self {
        Self { sender: Span::current(), hops: HOPS.get() }
    }

    /// Whether the handler of this message starts a new chain of spans.
    #[inline]
    pub fn ends_chain(&self) -> bool {
        self.hops >= MAX_HOPS
    }

    /// Runs `handler` in a new debug-level span whose parent is the sender's span. If the new span is filtered out,
    /// `handler` runs in the sender's span.
    #[inline]
    pub fn in_span<F: Future>(self, actor: ActorId, handler: F) -> impl Future<Output = F::Output> {
        let (parent, cut_from) = if self.ends_chain() { (Self::none(), Some(self.sender)) } else { (self, None) };
        let span = tracing::debug_span!(target: "bombay", parent: &parent.sender, "handle", %actor);
        if let Some(sender) = cut_from {
            span.follows_from(&sender);
        }
        Hop { handler, hops: parent.hops + 1 }.instrument(if span.is_disabled() { parent.sender } else { span })
    }
}

pin_project_lite::pin_project! {
    struct Hop<F> {
        #[pin]
        handler: F,
        hops: u8,
    }
}

impl<F: Future> Future for Hop<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<F::Output> {
        struct Restore(u8);
        impl Drop for Restore {
            fn drop(&mut self) {
                HOPS.set(self.0);
            }
        }
        let _restore = Restore(HOPS.replace(self.hops));
        self.project().handler.poll(task)
    }
}
