//! The two outside services: a credit bureau, and a payment API.

use std::time::Duration;

use bombay::{EffectError, Never};
use serde::{Deserialize, Serialize};

use super::loan::LoanId;
use crate::http::Http;

/// The payment API's number for a payment.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reference(pub u32);

#[derive(Serialize, Deserialize)]
pub struct Score;

// ANCHOR: effects
#[derive(Serialize, Deserialize)]
pub struct Pay {
    /// The API pays once for each of these keys.
    pub payment: String,
    pub euros: u32,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Reverse {
    pub payment: String,
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("the payment has been reversed")]
pub struct Reversed;

pub struct Payments(pub Http);

#[bombay::effects(name = "payments", id = LoanId, refusal = Reversed)]
impl Payments {
    #[effect(concurrency = 32, replay = Reference(0))]
    async fn pay(&self, loan: LoanId, pay: Pay) -> Result<Reference, EffectError<Reversed>> {
        let answer: Option<Reference> = self.0.post("/payments", &(loan, pay)).await?;
        answer.ok_or(EffectError::Refused(Reversed))
    }

    #[effect(concurrency = 32)]
    async fn reverse(&self, _: LoanId, reverse: Reverse) -> Result<(), EffectError<Reversed>> {
        Ok(self.0.post("/reversals", &reverse).await?)
    }
}
// ANCHOR_END: effects

pub struct Bureau(pub Http);

#[bombay::effects(name = "bureau", id = LoanId)]
impl Bureau {
    #[effect(per_second = 50, time_limit = Duration::from_secs(5), replay = 0)]
    async fn score(&self, loan: LoanId, _: Score) -> Result<u16, EffectError<Never>> {
        Ok(self.0.post("/scores", &loan).await?)
    }
}
