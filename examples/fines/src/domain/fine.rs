//! One fine, from its issue to its payment or collection.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::cents::Cents;

#[derive(bombay::Key, Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FineId(pub String);

#[derive(Serialize, Deserialize)]
pub struct Issue {
    pub on: Date,
    pub amount: Cents,
}

#[derive(Serialize, Deserialize)]
pub struct Post {
    pub on: Date,
    pub expense: Cents,
}

#[derive(Serialize, Deserialize)]
pub struct Notify {
    pub on: Date,
}

#[derive(Serialize, Deserialize)]
pub struct Pay {
    pub on: Date,
    pub amount: Cents,
}

#[derive(Serialize, Deserialize)]
pub struct AddPenalty {
    pub on: Date,
}

#[derive(Serialize, Deserialize)]
pub struct Collect {
    pub on: Date,
}

#[derive(Serialize, Deserialize)]
pub struct Appeal {
    pub on: Date,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Lodged,
    SentToPrefecture,
    Decided,
    OffenderTold,
    TakenToJudge,
}

/// Asks what has been charged, and what has been paid.
pub struct Balance;

#[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)]
pub enum FineEvent {
    Issued { on: Date, amount: Cents },
    Posted { on: Date, expense: Cents },
    Notified { on: Date },
    Paid { on: Date, amount: Cents },
    Penalised { on: Date },
    SentForCollection { on: Date },
    Appealed { on: Date, stage: Stage },
}

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("it is dated before the fine was issued, on {0}")]
    BeforeIssue(Date),
    #[error("the offender has been notified already")]
    AlreadyNotified,
    #[error("the fine is with the collectors already")]
    AlreadyCollecting,
}

#[derive(Debug, Default)]
pub struct Fine {
    issued: Date,
    charged: Cents,
    paid: Cents,
    notified: bool,
    penalised: bool,
    collecting: bool,
}

#[bombay::aggregate(name = "fine", id = FineId, event = FineEvent, refusal = Refusal)]
impl Fine {
    #[command(creates)]
    fn issue(Issue { on, amount }: Issue) -> FineEvent {
        FineEvent::Issued { on, amount }
    }

    #[command]
    fn post(&self, Post { on, expense }: Post) -> Result<FineEvent, Refusal> {
        self.existed(on)?;
        Ok(FineEvent::Posted { on, expense })
    }

    #[command]
    fn notify(&self, Notify { on }: Notify) -> Result<FineEvent, Refusal> {
        self.existed(on)?;
        if self.notified { Err(Refusal::AlreadyNotified) } else { Ok(FineEvent::Notified { on }) }
    }

    /// The office takes any payment: too much, in parts, or after collection has begun.
    #[command]
    fn pay(&self, Pay { on, amount }: Pay) -> Result<FineEvent, Refusal> {
        self.existed(on)?;
        Ok(FineEvent::Paid { on, amount })
    }

    #[command]
    fn add_penalty(&self, AddPenalty { on }: AddPenalty) -> Option<FineEvent> {
        (!self.penalised).then_some(FineEvent::Penalised { on })
    }

    #[command]
    fn collect(&self, Collect { on }: Collect) -> Result<FineEvent, Refusal> {
        self.existed(on)?;
        if self.collecting { Err(Refusal::AlreadyCollecting) } else { Ok(FineEvent::SentForCollection { on }) }
    }

    #[command]
    fn appeal(&self, Appeal { on, stage }: Appeal) -> Result<FineEvent, Refusal> {
        self.existed(on)?;
        Ok(FineEvent::Appealed { on, stage })
    }

    #[query]
    fn balance(&self, _: Balance) -> (Cents, Cents) {
        (self.charged, self.paid)
    }

    #[apply]
    fn apply(&mut self, event: &FineEvent) {
        match *event {
            FineEvent::Issued { on, amount } => (self.issued, self.charged) = (on, amount),
            FineEvent::Posted { expense, .. } => self.charged += expense,
            FineEvent::Notified { .. } => self.notified = true,
            FineEvent::Paid { amount, .. } => self.paid += amount,
            FineEvent::Penalised { .. } => self.penalised = true,
            FineEvent::SentForCollection { .. } => self.collecting = true,
            FineEvent::Appealed { .. } => {}
        }
    }

    fn existed(&self, on: Date) -> Result<(), Refusal> {
        if on < self.issued { Err(Refusal::BeforeIssue(self.issued)) } else { Ok(()) }
    }
}

impl FineEvent {
    pub fn on(&self) -> Date {
        use FineEvent::*;
        let (Issued { on, .. }
        | Posted { on, .. }
        | Notified { on }
        | Paid { on, .. }
        | Penalised { on }
        | SentForCollection { on }
        | Appealed { on, .. }) = self;
        *on
    }
}
