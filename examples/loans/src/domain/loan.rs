//! An application for a loan, with its offers.

use bombay::{Personal, Sender};
use serde::{Deserialize, Serialize};

use super::officer::OfficerId;
use super::partners::Reference;
use super::retention::KEPT_FOR;

#[derive(bombay::Key, Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LoanId(pub String);

// ANCHOR: submit
#[derive(Serialize, Deserialize)]
pub struct Submit {
    pub euros: u32,
    /// Only imported history may lack it.
    pub applicant: Option<Applicant>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Applicant {
    pub name: Personal<String>,
    pub email: Personal<String>,
}
// ANCHOR_END: submit

impl Submit {
    /// An application of a made-up person.
    pub fn by(email: &str, euros: u32) -> Self {
        Self { euros, applicant: Some(Applicant { name: "An Applicant".into(), email: email.into() }) }
    }
}

/// Makes the application the sender's case.
#[derive(Serialize, Deserialize)]
pub struct Claim;

/// A step of the paperwork, on which no rule depends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    PartlySubmitted,
    Preaccepted,
    Accepted,
    Finalized,
    Registered,
    OfferSelected,
    OfferCreated,
    OfferSentBack,
    OfferAccepted,
    OfferDeclined,
    OfferCancelled,
    /// The bank's earlier system approved the loan. It paid the money out itself.
    ApprovedElsewhere,
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub step: Step,
}

#[derive(Serialize, Deserialize)]
pub struct SendOffer;

#[derive(Serialize, Deserialize)]
pub struct Approve;

/// Only a loan that was approved elsewhere has no reference of its payment.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Activate {
    pub payment: Option<Reference>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Decline {
    ByOfficer,
    LowScore,
    NoScore,
    NotPaid,
}

#[derive(Serialize, Deserialize)]
pub struct Cancel;

/// Ends an application that has been decided, so that it can be purged.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Close;

/// Cancels the application, if nothing has happened since its event with this `version`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Lapse {
    pub version: u64,
}

#[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)]
pub enum LoanEvent {
    Submitted {
        euros: u32,
        applicant: Option<Applicant>,
    },
    Claimed(OfficerId),
    Recorded(Step),
    OfferSent {
        by: Option<OfficerId>,
    },
    Approved {
        euros: u32,
    },
    Activated {
        payment: Option<Reference>,
    },
    Declined(Decline),
    Cancelled,
    Lapsed,
    #[event(ends)]
    Closed,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("the application has been decided")]
    Decided,
    #[error("the application has been approved, and is being paid out")]
    BeingFunded,
    #[error("the application has no offer")]
    NoOffer,
    #[error("something has happened since the offer was sent")]
    Answered,
    #[error("an application needs its applicant's e-mail address")]
    NoApplicant,
    #[error("that e-mail address has an open application already")]
    AlreadyApplied,
    #[error("only an officer can do that")]
    NoOfficer,
    #[error("the application is the case of {}", officer.0)]
    Taken { officer: OfficerId },
    #[error("the application must be claimed first")]
    Unclaimed,
    #[error("nobody may approve their own offer")]
    OwnOffer,
    #[error("the application has not been decided")]
    Undecided,
    #[error("the desk has paid the loan out, and must keep its record")]
    PaidOut,
}

#[derive(bombay::Key, Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Status {
    #[default]
    Open,
    Approved,
    Active,
    Declined,
    Cancelled,
}

#[derive(Debug, Default)]
pub struct Loan {
    euros: u32,
    status: Status,
    email: Option<Personal<String>>,
    is_paid_out: bool,
    officer: Option<OfficerId>,
    has_offer: bool,
    offered_by: Option<OfficerId>,
    version: u64,
}

#[bombay::aggregate(name = "loan", id = LoanId, event = LoanEvent, refusal = Refusal)]
impl Loan {
    // ANCHOR: applicant
    #[command(creates)]
    fn submit(Submit { euros, applicant }: Submit, sender: &Sender) -> Result<LoanEvent, Refusal> {
        let tidy = |it: Applicant| Applicant { email: it.email.map(|email| email.trim().to_lowercase()), ..it };
        match applicant.map(tidy).filter(|it| it.email.get().is_some_and(|email| !email.is_empty())) {
            None if !sender.is_imported() => Err(Refusal::NoApplicant),
            applicant => Ok(LoanEvent::Submitted { euros, applicant }),
        }
    }

    #[unique(refusal = Refusal::AlreadyApplied)]
    fn open_applicant(&self) -> Option<&Personal<String>> {
        self.email.as_ref().filter(|_| !self.is_decided())
    }
    // ANCHOR_END: applicant

    #[gate(Claim, SendOffer, Approve)]
    fn is_open(&self) -> Result<(), Refusal> {
        self.decide(false, ())
    }

    /// The funding declines an approved loan too, and the bank's earlier system cancelled some twice.
    #[gate(Decline, Cancel)]
    fn is_open_to_officers(&self, sender: &Sender) -> Result<(), Refusal> {
        if sender.principal().is_none() || sender.is_imported() { Ok(()) } else { self.is_open() }
    }

    #[gate(Claim)]
    fn is_free(&self) -> Result<(), Refusal> {
        self.officer.clone().map_or(Ok(()), |officer| Err(Refusal::Taken { officer }))
    }

    #[command]
    fn claim(&self, _: Claim, sender: &Sender) -> Result<LoanEvent, Refusal> {
        OfficerId::of(sender).map(LoanEvent::Claimed).ok_or(Refusal::NoOfficer)
    }

    /// Steps that happen together are written down in any order, so some come after the decision.
    #[command]
    fn record(&self, Record { step }: Record) -> LoanEvent {
        LoanEvent::Recorded(step)
    }

    // ANCHOR: gates
    /// The bank's earlier system had no claims, and no limit on an officer's cases.
    #[gate(SendOffer)]
    fn is_senders_case(&self, sender: &Sender) -> Result<(), Refusal> {
        match &self.officer {
            None if sender.is_imported() => Ok(()),
            None => Err(Refusal::Unclaimed),
            Some(officer) if sender.principal() == Some(&officer.0) => Ok(()),
            Some(officer) => Err(Refusal::Taken { officer: officer.clone() }),
        }
    }

    #[command]
    fn send_offer(&self, _: SendOffer, sender: &Sender) -> LoanEvent {
        LoanEvent::OfferSent { by: OfficerId::of(sender) }
    }

    #[gate(Approve)]
    fn has_offer_of_another(&self, sender: &Sender) -> Result<(), Refusal> {
        match OfficerId::of(sender) {
            None => Err(Refusal::NoOfficer),
            Some(_) if !self.has_offer => Err(Refusal::NoOffer),
            approver if approver == self.offered_by => Err(Refusal::OwnOffer),
            Some(_) => Ok(()),
        }
    }

    #[command]
    fn approve(&self, _: Approve) -> LoanEvent {
        LoanEvent::Approved { euros: self.euros }
    }
    // ANCHOR_END: gates

    #[command]
    fn activate(&self, Activate { payment }: Activate) -> Result<LoanEvent, Refusal> {
        self.decide(payment.is_some(), LoanEvent::Activated { payment })
    }

    #[command]
    fn decline(&self, why: Decline) -> Result<LoanEvent, Refusal> {
        self.decide(why != Decline::ByOfficer, LoanEvent::Declined(why))
    }

    #[command]
    fn cancel(&self, _: Cancel) -> Result<Option<LoanEvent>, Refusal> {
        if self.status == Status::Cancelled { Ok(None) } else { self.while_open(LoanEvent::Cancelled).map(Some) }
    }

    #[command]
    fn lapse(&self, Lapse { version }: Lapse) -> Result<LoanEvent, Refusal> {
        if version == self.version { self.while_open(LoanEvent::Lapsed) } else { Err(Refusal::Answered) }
    }

    // ANCHOR: purge
    #[command]
    fn close(&self, _: Close) -> Result<LoanEvent, Refusal> {
        if self.is_decided() { Ok(LoanEvent::Closed) } else { Err(Refusal::Undecided) }
    }

    #[purge(after = KEPT_FOR)]
    fn may_be_purged(&self) -> Result<(), Refusal> {
        if self.is_paid_out { Err(Refusal::PaidOut) } else { Ok(()) }
    }
    // ANCHOR_END: purge

    #[apply]
    fn apply(&mut self, event: &LoanEvent) {
        self.version += 1;
        self.status = event.status().unwrap_or(self.status);
        match event {
            LoanEvent::Submitted { euros, applicant } => {
                (self.euros, self.email) = (*euros, applicant.as_ref().map(|it| it.email.clone()));
            }
            LoanEvent::Activated { payment } => self.is_paid_out = payment.is_some(),
            LoanEvent::Claimed(officer) => self.officer = Some(officer.clone()),
            LoanEvent::OfferSent { by } => (self.has_offer, self.offered_by) = (true, by.clone()),
            _ => {}
        }
    }

    fn is_decided(&self) -> bool {
        !matches!(self.status, Status::Open | Status::Approved)
    }

    fn while_open(&self, event: LoanEvent) -> Result<LoanEvent, Refusal> {
        self.decide(false, event)
    }

    /// Once a loan is approved only its funding may decide it, or it could be declined with its money on the way.
    fn decide<T>(&self, is_funding: bool, event: T) -> Result<T, Refusal> {
        match self.status {
            Status::Open => Ok(event),
            Status::Approved if is_funding => Ok(event),
            Status::Approved => Err(Refusal::BeingFunded),
            _ => Err(Refusal::Decided),
        }
    }
}

impl LoanEvent {
    /// The status that the event leads to, if it changes that.
    pub fn status(&self) -> Option<Status> {
        match self {
            Self::Submitted { .. } | Self::Claimed(_) | Self::Recorded(_) | Self::OfferSent { .. } | Self::Closed => {
                None
            }
            Self::Approved { .. } => Some(Status::Approved),
            Self::Activated { .. } => Some(Status::Active),
            Self::Declined(_) => Some(Status::Declined),
            Self::Cancelled | Self::Lapsed => Some(Status::Cancelled),
        }
    }
}

#[cfg(test)]
mod tests {
    use bombay::testing::AggregateTest;

    use super::*;

    // ANCHOR: test
    #[test]
    fn an_offer_is_sent_by_the_cases_officer_and_approved_by_another() {
        let ann = || OfficerId("ann".into());
        let test = AggregateTest::<Loan>::given([LoanEvent::Submitted { euros: 900, applicant: None }]);
        let test = test.principal("ann").when(SendOffer).then_refused(Refusal::Unclaimed);
        let test = test.when(Claim).then([LoanEvent::Claimed(ann())]);
        let test = test.principal("bob").when(SendOffer).then_refused(Refusal::Taken { officer: ann() });
        let test = test.principal("ann").when(SendOffer).when(Approve).then_refused(Refusal::OwnOffer);
        test.principal("bob").when(Approve).then([LoanEvent::Approved { euros: 900 }]);
    }
    // ANCHOR_END: test

    #[test]
    fn only_imported_history_may_lack_an_applicant_and_a_claim() {
        let anonymous = || Submit::by(" ", 900);
        let test = AggregateTest::<Loan>::given([]).when(anonymous()).then_refused(Refusal::NoApplicant);
        test.imported().when(anonymous()).when(SendOffer).then([LoanEvent::OfferSent { by: None }]);
    }
}
