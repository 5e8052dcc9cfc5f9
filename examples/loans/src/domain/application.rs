//! What an officer's screen shows: how each application stands, and its offers.

use bombay::{Personal, Recorded, RowError, Rows, Timestamp};
use serde::{Deserialize, Serialize};

use super::loan::{Loan, LoanEvent, LoanId, Status};
use super::officer::OfficerId;

// ANCHOR: indexes
#[derive(bombay::Indexed, Serialize, Deserialize)]
#[index(queue = (officer, status, submitted), by_time = (status, submitted), by_amount = (status, euros))]
#[index(by_word = words(number, name, email))]
pub struct Application {
    pub number: LoanId,
    pub name: Option<Personal<String>>,
    pub email: Option<Personal<String>>,
    pub euros: u32,
    pub submitted: Timestamp,
    pub status: Status,
    pub officer: Option<OfficerId>,
}
// ANCHOR_END: indexes

#[bombay::projection(name = "application", key = LoanId, partition = LoanId, purge_with = Loan)]
impl Application {
    #[on(Loan)]
    fn follow(rows: &mut Rows<Self>, recorded @ Recorded { id, event, .. }: &Recorded<Loan>) -> Result<(), RowError> {
        if let LoanEvent::Submitted { euros, applicant } = event {
            let (name, email) = applicant.clone().map(|it| (it.name, it.email)).unzip();
            let (number, euros, submitted) = (id.clone(), *euros, recorded.time());
            rows.insert(id, Self { number, name, email, euros, submitted, status: Status::Open, officer: None });
        } else if let Some(application) = rows.get(id)? {
            application.status = event.status().unwrap_or(application.status);
            if let LoanEvent::Claimed(officer) = event {
                application.officer = Some(officer.clone());
            }
        }
        Ok(())
    }
}

/// Its key is its application, and the version of the event that sent it.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub sent: Timestamp,
    pub by: Option<OfficerId>,
}

#[bombay::projection(name = "offer", key = (LoanId, u64), partition = LoanId, purge_with = Loan)]
impl Offer {
    #[on(Loan)]
    fn list(rows: &mut Rows<Self>, recorded: &Recorded<Loan>) {
        if let LoanEvent::OfferSent { by } = &recorded.event {
            rows.insert(&(recorded.id.clone(), recorded.version.get()), Self { sent: recorded.time(), by: by.clone() });
        }
    }
}
