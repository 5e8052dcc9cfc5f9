//! How a producer finds out that a receiver has lost events which it had acknowledged, and from where to send again.
//!
//! With each acknowledgement the receiver raises a count in its store, and gives the producer a *receipt* for that. The
//! producer shows its latest receipts with each frame. If the stored count is lower than a receipt says, the receiver's
//! store has gone back. It then takes nothing, so that no new event overtakes a lost one.
//!
//! Every few seconds the producer also leaves its *floors* with the receiver: for each partition, a position up to which
//! all was acknowledged. These go back with the receiver's store, and so say from where events are missing.
//!
//! `ledger.rs` is the receiver's side, and `resend.rs` the producer's. The fields here are the wire and stored format.

use serde::{Deserialize, Serialize};

use crate::bus::stream::check_name;
use crate::store::partition::Partition;
use crate::{Error, Position};

pub(super) const MAX_RECEIPTS: usize = 2_048;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Receipt {
    /// The name of the receiver's database.
    pub(super) database: String,
    /// A random number that stands for one process, for as long as its store does not go back.
    pub(super) run: u64,
    pub(super) count: u64,
}

pub(super) type Floor = (Partition, Position);

/// What a producer sends along with a frame.
#[derive(Serialize, Deserialize)]
pub(super) struct Audit {
    /// The name of the producer's database, whose log the floors are about.
    pub(super) database: String,
    pub(super) receipts: Vec<Receipt>,
    /// The floors that have changed. Only a frame without messages has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) floors: Vec<Floor>,
}

impl Audit {
    pub(super) fn check(&self) -> Result<(), Error> {
        check_name(&self.database).map_err(|_| Error::Invalid("`database` is not the name of a database".into()))?;
        match self.floors.iter().all(|(partition, _)| partition.index() < Partition::COUNT) {
            _ if self.receipts.len() > MAX_RECEIPTS => Err(Error::TooMany(MAX_RECEIPTS)),
            _ if self.floors.len() > Partition::COUNT => Err(Error::TooMany(Partition::COUNT)),
            true => Ok(()),
            false => Err(Error::Invalid("a floor names no partition".into())),
        }
    }

    #[cfg(test)]
    pub(super) fn largest() -> Self {
        let (database, floor) = ("d".repeat(64), (Partition::numbered(63), Position::new(u64::MAX)));
        let receipts = vec![Receipt { database: database.clone(), run: u64::MAX, count: u64::MAX }; MAX_RECEIPTS];
        Self { database, receipts, floors: vec![floor; Partition::COUNT] }
    }
}
