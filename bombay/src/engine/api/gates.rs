//! What a service needs to tell its clients which commands are allowed: the gates' answers, and when those may change.

use std::any::TypeId;

use bombay_runtime::platform::Shared;
use tokio::sync::watch;

use super::request::Header;
use crate::bus::answer::Failure;
use crate::bus::stream::StreamId;
use crate::domain::order::Incarnation;
use crate::engine::node::LocalNode;
use crate::{Error, Position};

/// A follower that is further behind than this does not read the records that it has missed.
const MAX_LAG: u64 = 4_096;

#[derive(Clone)]
pub(crate) struct Gates(pub(super) Shared<LocalNode>);

impl Gates {
    /// Runs the gates of each of the `commands`, for the sender in `header`, on the latest state of `stream`.
    pub(crate) async fn check(
        &self,
        stream: &StreamId,
        commands: Vec<TypeId>,
        header: Header,
    ) -> Result<Vec<Result<(), Failure>>, Error> {
        Ok(self.0.router.check_gates(stream, header.gate_query(commands)).await?.verdicts)
    }

    pub(crate) fn follow_log(&self) -> LogFollower {
        let head = self.0.context.store.head();
        let seen = (self.0.context.incarnation(), *head.borrow());
        LogFollower { node: self.0.clone(), head, seen }
    }
}

/// Tells which streams have grown.
pub(crate) struct LogFollower {
    node: Shared<LocalNode>,
    head: watch::Receiver<Position>,
    seen: (Incarnation, Position),
}

impl LogFollower {
    /// Waits until the log has changed, and returns the streams of its new records, or `None` if any may have changed.
    /// Nothing is read unless `is_wanted` says so once the change is known.
    pub(crate) async fn next(&mut self, is_wanted: impl FnOnce() -> bool) -> Option<Vec<Vec<u8>>> {
        let context = &self.node.context;
        let now = loop {
            let moved = context.placement.changed();
            let now = (context.incarnation(), *self.head.borrow_and_update());
            if now != self.seen {
                break now;
            }
            tokio::select! {
                () = moved => {}
                Ok(()) = self.head.changed() => {}
            }
        };
        let ((incarnation, after), (_, end)) = (std::mem::replace(&mut self.seen, now), now);
        let lag = end.get().checked_sub(after.get()).filter(|lag| *lag <= MAX_LAG && incarnation == now.0);
        lag.filter(|_| is_wanted())?;
        self.node.tail.streams_between(context, incarnation, after, end).await.ok()
    }
}
