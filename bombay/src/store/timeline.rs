//! What a process knows of a shared store's past, by which it notices that the store has gone back in time, as after a
//! restore or a failover.
//!
//! The process sends its [`Landmark`] with each commit, each heartbeat and each look at the log's head. If the store no
//! longer matches the landmark, it takes no commit from that process until the lease manager has called
//! [`Leases::recover`](super::leases::Leases::recover).

// Only the PostgreSQL store and the simulated one can go back while they are open.
#![cfg_attr(not(any(feature = "postgres", feature = "simulation")), allow(dead_code))]

use bombay_runtime::platform::Mutex;
use tokio::sync::watch;

use crate::Position;
use crate::domain::order::Incarnation;

/// The key in `Table::Marks` of the position of the latest note that the log has gone back.
pub(crate) const REWIND: &[u8] = b"rewind";

/// How many positions are left out after the last one that a node has seen before a rewind. Other nodes may have seen
/// further, and the log must go on above all of them.
const GAP: u64 = 1_000_000;

/// A store's incarnation, and the last record of its log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Landmark {
    pub(crate) incarnation: Incarnation,
    pub(crate) head: Position,
    /// A hash of the record at `head`. It tells that record from another that has since been given its position.
    pub(crate) fingerprint: i64,
}

impl Landmark {
    /// The lowest position at which the log may go on once it has lost the record at `head`.
    pub(crate) fn floor(self) -> Position {
        Position::new(self.head.get().saturating_add(GAP))
    }
}

/// How a store compares with a process's landmark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Continuity {
    Unbroken(Incarnation),
    /// The store has another incarnation, so its tables may have gone back. The landmark's record is still there.
    Replaced,
    /// The landmark's record, at the position `seen`, is gone. `kept` is the last position up to there with a record.
    Rewound {
        kept: Position,
        seen: Position,
    },
}

pub(crate) struct Timeline {
    landmark: Mutex<Landmark>,
    head: watch::Sender<Position>,
}

impl Timeline {
    pub(crate) fn at(landmark: Landmark) -> Self {
        Self { landmark: Mutex::new(landmark), head: watch::Sender::new(landmark.head) }
    }

    pub(crate) fn landmark(&self) -> Landmark {
        *self.landmark.lock()
    }

    pub(crate) fn head(&self) -> watch::Receiver<Position> {
        self.head.subscribe()
    }

    /// Moves the landmark up to `seen`. The store's answers can arrive out of order, so an older one is ignored.
    pub(crate) fn advance(&self, seen: Landmark) {
        self.update(|known| (known.incarnation == seen.incarnation && known.head < seen.head).then_some(seen));
    }

    /// Forgets the past, and goes on from `now`.
    pub(crate) fn restart(&self, now: Landmark) {
        self.update(|_| Some(now));
    }

    fn update(&self, change: impl FnOnce(Landmark) -> Option<Landmark>) {
        // The landmark changes under the channel's lock, so that the head always agrees with it.
        self.head.send_if_modified(|head| {
            let mut landmark = self.landmark.lock();
            *landmark = change(*landmark).unwrap_or(*landmark);
            std::mem::replace(head, landmark.head) != landmark.head
        });
    }
}
