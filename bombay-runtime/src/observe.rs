//! Spans and metrics. With their features off, every type here is empty and every function does nothing.

#![cfg_attr(
    not(all(feature = "tracing", feature = "metrics")),
    allow(unused_variables, clippy::extra_unused_type_parameters)
)]

use core::time::Duration;

use crate::{ActorId, StopReason};

/// The sender's place in a trace.
pub struct Trace {
    #[cfg(feature = "tracing")]
    sender: tracing::Span,
}

impl Trace {
    pub fn none() -> Self {
        Self {
            #[cfg(feature = "tracing")]
            sender: tracing::Span::none(),
        }
    }

    #[inline]
    pub fn here() -> Self {
        Self {
            #[cfg(feature = "tracing")]
            sender: tracing::Span::current(),
        }
    }

    /// Runs `handler` in a span under the sender's, or in the sender's own if that level is filtered out.
    #[inline(always)]
    pub fn follow<F: Future>(self, actor: ActorId, handler: F) -> impl Future<Output = F::Output> {
        #[cfg(feature = "tracing")]
        let handler = {
            let span = tracing::debug_span!(target: "bombay", parent: &self.sender, "handle", %actor);
            tracing::Instrument::instrument(handler, if span.is_disabled() { self.sender } else { span })
        };
        handler
    }
}

/// The metrics of one type of actor, looked up once so that a send does not allocate.
pub(crate) struct Meter {
    #[cfg(feature = "metrics")]
    accepted: metrics::Counter,
    #[cfg(feature = "metrics")]
    queued: metrics::Gauge,
    #[cfg(feature = "metrics")]
    full: metrics::Counter,
}

impl Meter {
    pub fn of<A>() -> Self {
        Self {
            #[cfg(feature = "metrics")]
            accepted: metrics::counter!("bombay_messages_total", "actor" => core::any::type_name::<A>()),
            #[cfg(feature = "metrics")]
            queued: metrics::gauge!("bombay_mailbox_messages", "actor" => core::any::type_name::<A>()),
            #[cfg(feature = "metrics")]
            full: metrics::counter!("bombay_mailbox_full_total", "actor" => core::any::type_name::<A>()),
        }
    }

    #[inline]
    pub fn accepted(&self) {
        #[cfg(feature = "metrics")]
        {
            self.accepted.increment(1);
            self.queued.increment(1);
        }
    }

    /// A send has found no room.
    pub fn full(&self) {
        #[cfg(feature = "metrics")]
        self.full.increment(1);
    }

    #[inline]
    pub fn left(&self, messages: u32) {
        #[cfg(feature = "metrics")]
        self.queued.decrement(messages);
    }
}

/// An incarnation takes no more messages.
pub(crate) fn ended(actor: ActorId, reason: &StopReason) {
    if reason.fault().is_some() {
        #[cfg(feature = "tracing")]
        tracing::error!(target: "bombay", %actor, %reason, "an actor failed");
        #[cfg(feature = "metrics")]
        metrics::counter!("bombay_failures_total", "actor" => actor.type_name).increment(1);
    }
}

pub(crate) fn restarting(actor: ActorId, delay: Duration) {
    #[cfg(feature = "tracing")]
    tracing::info!(target: "bombay", %actor, ?delay, "restarting an actor");
    #[cfg(feature = "metrics")]
    metrics::counter!("bombay_restarts_total", "actor" => actor.type_name).increment(1);
}

pub(crate) fn dead_letters(actor: ActorId, letters: u32, reason: &StopReason) {
    #[cfg(feature = "tracing")]
    tracing::warn!(target: "bombay", %actor, letters, %reason, "messages were left unhandled");
    #[cfg(feature = "metrics")]
    metrics::counter!("bombay_dead_letters_total", "actor" => actor.type_name).increment(letters.into());
}
