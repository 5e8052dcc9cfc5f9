//! An officer, who may have only so many open cases, and the workflow that ends a case with its application.

use std::collections::BTreeSet;

use bombay::workflow::{Failed, Flow};
use bombay::{Recorded, Sender, Transaction};
use serde::{Deserialize, Serialize};

use super::Desk;
use super::loan::{Claim, Loan, LoanEvent, LoanId};
use super::retention::KEPT_FOR;

pub const MAX_CASES: u16 = 5;

/// An officer's id is their principal's.
#[derive(bombay::Key, Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OfficerId(pub String);

impl OfficerId {
    pub fn of(sender: &Sender) -> Option<Self> {
        sender.principal().map(|name| Self(name.into()))
    }
}

#[derive(Serialize, Deserialize)]
pub struct TakeCase(pub LoanId);

#[derive(Serialize, Deserialize)]
pub struct EndCase(pub LoanId);

/// Asks for the ids of an officer's open cases.
#[derive(Serialize, Deserialize)]
pub struct Cases;

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum OfficerEvent {
    CaseTaken(LoanId),
    CaseEnded(LoanId),
}

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("an officer may have {limit} open cases")]
pub struct Overloaded {
    pub limit: u16,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Officer {
    cases: BTreeSet<String>,
}

#[bombay::aggregate(name = "officer", id = OfficerId, event = OfficerEvent, refusal = Overloaded, always_exists, snapshot = 1)]
impl Officer {
    #[command]
    fn take_case(&self, TakeCase(loan): TakeCase) -> Result<OfficerEvent, Overloaded> {
        let has_room = self.cases.len() < MAX_CASES.into();
        has_room.then_some(OfficerEvent::CaseTaken(loan)).ok_or(Overloaded { limit: MAX_CASES })
    }

    #[command]
    fn end_case(&self, EndCase(loan): EndCase) -> OfficerEvent {
        OfficerEvent::CaseEnded(loan)
    }

    #[query]
    fn cases(&self, _: Cases) -> Vec<String> {
        self.cases.iter().cloned().collect()
    }

    #[apply]
    fn apply(&mut self, event: &OfficerEvent) {
        match event {
            OfficerEvent::CaseTaken(loan) => self.cases.insert(loan.0.clone()),
            OfficerEvent::CaseEnded(loan) => self.cases.remove(&loan.0),
        };
    }
}

// ANCHOR: claim
/// The application gets its officer, and the officer the case, or neither does.
pub fn claim<'a>(transaction: Transaction<'a, Desk>, loan: &LoanId, officer: &str) -> Transaction<'a, Desk> {
    transaction.ask(loan, Claim).ask(&OfficerId(officer.into()), TakeCase(loan.clone())).principal(officer)
}
// ANCHOR_END: claim

fn claimed(recorded: &Recorded<Loan>) -> Option<OfficerId> {
    if let LoanEvent::Claimed(officer) = &recorded.event { Some(officer.clone()) } else { None }
}

#[bombay::workflow(name = "case", on(Loan, start = claimed), sends(Officer: [EndCase]), purge_after = KEPT_FOR)]
pub async fn case(flow: Flow<Case>, loan: LoanId, officer: OfficerId) -> Result<(), Failed> {
    flow.event::<Loan>(|event| event.status().is_some()).await?;
    Ok(flow.ask(&officer, EndCase(loan)).await?)
}
