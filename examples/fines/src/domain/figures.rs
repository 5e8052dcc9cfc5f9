//! The read models behind the report.

use bombay::{Recorded, RowError, Rows};
use serde::{Deserialize, Serialize};

use super::cents::Cents;
use super::fine::{Fine, FineEvent};

/// What happened in one year.
#[derive(Default, Serialize, Deserialize)]
pub struct Year {
    pub fines: u64,
    pub issued_cents: Cents,
    pub notified: u64,
    pub penalties: u64,
    pub payments: u64,
    pub paid_cents: Cents,
    pub collections: u64,
}

#[bombay::projection(name = "year", key = i16)]
impl Year {
    #[on(Fine)]
    fn count(rows: &mut Rows<Self>, recorded: &Recorded<Fine>) -> Result<(), RowError> {
        let year = rows.entry(&recorded.event.on().year())?;
        match recorded.event {
            FineEvent::Issued { amount, .. } => {
                year.fines += 1;
                year.issued_cents += amount;
            }
            FineEvent::Paid { amount, .. } => {
                year.payments += 1;
                year.paid_cents += amount;
            }
            FineEvent::Notified { .. } => year.notified += 1,
            FineEvent::Penalised { .. } => year.penalties += 1,
            FineEvent::SentForCollection { .. } => year.collections += 1,
            FineEvent::Posted { .. } | FineEvent::Appealed { .. } => {}
        }
        Ok(())
    }
}

/// How many penalties were added on one day.
#[derive(Default, Serialize, Deserialize)]
pub struct PenaltyDay(pub u64);

#[bombay::projection(name = "penalty-day", key = String)]
impl PenaltyDay {
    #[on(Fine)]
    fn count(rows: &mut Rows<Self>, recorded: &Recorded<Fine>) -> Result<(), RowError> {
        if let FineEvent::Penalised { on } = recorded.event {
            rows.entry(&on.to_string())?.0 += 1;
        }
        Ok(())
    }
}
