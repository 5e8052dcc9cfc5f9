//! The figures for the report.

use std::ops::AddAssign;

use bombay::{Recorded, RowError, Rows};
use serde::{Deserialize, Serialize};

use super::calendar::day_of;
use super::loan::{Loan, LoanEvent};

/// What happened in one month, such as `2011-10`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Month {
    pub applications: u64,
    pub requested: u64,
    pub offers: u64,
    pub activated: u64,
    pub declined: u64,
    /// Those that have lapsed are among them.
    pub cancelled: u64,
    pub lapsed: u64,
}

impl AddAssign for Month {
    fn add_assign(&mut self, other: Self) {
        self.applications += other.applications;
        self.requested += other.requested;
        self.offers += other.offers;
        self.activated += other.activated;
        self.declined += other.declined;
        self.cancelled += other.cancelled;
        self.lapsed += other.lapsed;
    }
}

#[bombay::projection(name = "month", key = String)]
impl Month {
    #[on(Loan)]
    fn count(rows: &mut Rows<Self>, recorded: &Recorded<Loan>) -> Result<(), RowError> {
        let month = rows.entry(&day_of(recorded.time()).strftime("%Y-%m").to_string())?;
        match recorded.event {
            LoanEvent::Submitted { euros, .. } => {
                month.applications += 1;
                month.requested += u64::from(euros);
            }
            LoanEvent::OfferSent { .. } => month.offers += 1,
            LoanEvent::Activated { .. } => month.activated += 1,
            LoanEvent::Declined(_) => month.declined += 1,
            LoanEvent::Cancelled => month.cancelled += 1,
            LoanEvent::Lapsed => {
                month.cancelled += 1;
                month.lapsed += 1;
            }
            LoanEvent::Claimed(_) | LoanEvent::Recorded(_) | LoanEvent::Approved { .. } | LoanEvent::Closed => {}
        }
        Ok(())
    }
}

/// How many offers lapsed on one day.
#[derive(Default, Serialize, Deserialize)]
pub struct LapseDay(pub u64);

impl AddAssign for LapseDay {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

#[bombay::projection(name = "lapse-day", key = String)]
impl LapseDay {
    #[on(Loan)]
    fn count(rows: &mut Rows<Self>, recorded: &Recorded<Loan>) -> Result<(), RowError> {
        if recorded.event == LoanEvent::Lapsed {
            rows.entry(&day_of(recorded.time()).to_string())?.0 += 1;
        }
        Ok(())
    }
}
