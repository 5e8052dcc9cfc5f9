//! Spans and metrics. With their features off, every type here is empty and every function does nothing.

#![cfg_attr(
    not(all(feature = "tracing", feature = "metrics")),
    allow(unused_variables, clippy::extra_unused_type_parameters)
)]

#[cfg_attr(not(feature = "tracing"), path = "untraced.rs")]
mod trace;

use core::time::Duration;

pub use trace::Trace;

use crate::{Actor, ActorId, StopReason};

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
    pub fn of<A: Actor>() -> Self {
        Self {
            #[cfg(feature = "metrics")]
            accepted: metrics::counter!("bombay_messages_total", "actor" => A::__type_name()),
            #[cfg(feature = "metrics")]
            queued: metrics::gauge!("bombay_mailbox_messages", "actor" => A::__type_name()),
            #[cfg(feature = "metrics")]
            full: metrics::counter!("bombay_mailbox_full_total", "actor" => A::__type_name()),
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

    /// Counts a send that found the mailbox full.
    pub fn full(&self) {
        #[cfg(feature = "metrics")]
        self.full.increment(1);
    }

    /// Counts messages that have left the mailbox, for the handler or as dead letters.
    #[inline]
    pub fn left(&self, messages: u32) {
        #[cfg(feature = "metrics")]
        self.queued.decrement(messages);
    }
}

/// Logs and counts the end of an incarnation, if an error or a panic caused it.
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

/// Reports when the certificate of the listener at `endpoint` expires, in seconds since 1970.
#[cfg(feature = "zenoh")]
pub(crate) fn certificate(endpoint: &str, expires: i64) {
    #[cfg(feature = "tracing")]
    if expires <= crate::platform::unix_time().as_secs().cast_signed() {
        tracing::warn!(target: "bombay", endpoint, "this node's certificate has expired; renew it, and restart the node");
    }
    #[cfg(feature = "metrics")]
    metrics::gauge!("bombay_certificate_expiry_timestamp_seconds", "endpoint" => alloc::string::String::from(endpoint))
        .set(expires as f64);
}

pub(crate) fn dead_letters(actor: ActorId, letters: u32, reason: &StopReason) {
    #[cfg(feature = "tracing")]
    tracing::warn!(target: "bombay", %actor, letters, %reason, "messages were left unhandled");
    #[cfg(feature = "metrics")]
    metrics::counter!("bombay_dead_letters_total", "actor" => actor.type_name).increment(letters.into());
}
