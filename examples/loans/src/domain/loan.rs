//! An application for a loan, with its offers.

use serde::{Deserialize, Serialize};

use super::partners::Reference;

#[derive(bombay::Key, Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LoanId(pub String);

#[derive(Serialize, Deserialize)]
pub struct Submit {
    pub euros: u32,
}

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

/// Cancels the application, if nothing has happened since its event with this `version`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Lapse {
    pub version: u64,
}

#[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)]
pub enum LoanEvent {
    Submitted { euros: u32 },
    Recorded(Step),
    OfferSent,
    Approved { euros: u32 },
    Activated { payment: Option<Reference> },
    Declined(Decline),
    Cancelled,
    Lapsed,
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
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    has_offer: bool,
    version: u64,
}

#[bombay::aggregate(name = "loan", id = LoanId, event = LoanEvent, refusal = Refusal)]
impl Loan {
    #[command(creates)]
    fn submit(Submit { euros }: Submit) -> LoanEvent {
        LoanEvent::Submitted { euros }
    }

    /// Steps that happen together are written down in any order, so some come after the decision.
    #[command]
    fn record(&self, Record { step }: Record) -> LoanEvent {
        LoanEvent::Recorded(step)
    }

    #[command]
    fn send_offer(&self, _: SendOffer) -> Result<LoanEvent, Refusal> {
        self.while_open(LoanEvent::OfferSent)
    }

    #[command]
    fn approve(&self, _: Approve) -> Result<LoanEvent, Refusal> {
        if self.has_offer { self.while_open(LoanEvent::Approved { euros: self.euros }) } else { Err(Refusal::NoOffer) }
    }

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

    #[apply]
    fn apply(&mut self, event: &LoanEvent) {
        self.version += 1;
        self.status = event.status().unwrap_or(self.status);
        self.has_offer |= *event == LoanEvent::OfferSent;
        if let LoanEvent::Submitted { euros } = *event {
            self.euros = euros;
        }
    }

    fn while_open(&self, event: LoanEvent) -> Result<LoanEvent, Refusal> {
        self.decide(false, event)
    }

    /// Once a loan is approved only its funding may decide it, or it could be declined with its money on the way.
    fn decide(&self, is_funding: bool, event: LoanEvent) -> Result<LoanEvent, Refusal> {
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
            Self::Submitted { .. } | Self::Recorded(_) | Self::OfferSent => None,
            Self::Approved { .. } => Some(Status::Approved),
            Self::Activated { .. } => Some(Status::Active),
            Self::Declined(_) => Some(Status::Declined),
            Self::Cancelled | Self::Lapsed => Some(Status::Cancelled),
        }
    }
}
