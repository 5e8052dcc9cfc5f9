//! An approved loan is scored and paid out. If the payment does not go through, it is reversed and the loan declined.

use std::time::Duration;

use bombay::workflow::{Failed, Flow};
use bombay::{Recorded, Retry};
use serde::{Deserialize, Serialize};

use super::loan::{Activate, Decline, Loan, LoanEvent, LoanId};
use super::partners::{Bureau, Pay, Payments, Reference, Reverse, Score};

const LOWEST_SCORE: u16 = 500;
pub const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Funded {
    Paid(Reference),
    Declined(Decline),
}

// ANCHOR: workflow
fn approved(recorded: &Recorded<Loan>) -> Option<u32> {
    if let LoanEvent::Approved { euros } = recorded.event { Some(euros) } else { None }
}

#[bombay::workflow(
    name = "funding",
    on(Loan, start = approved),
    sends(Bureau: [Score], Payments: [Pay, Reverse], Loan: [Activate, Decline]),
)]
pub async fn funding(flow: Flow<Funding>, loan: LoanId, euros: u32) -> Result<Funded, Failed> {
    let why = match flow.ask(&loan, Score).retry(Retry::attempts(5)).await {
        Err(_) => Decline::NoScore,
        Ok(..LOWEST_SCORE) => Decline::LowScore,
        Ok(_) => {
            let payment = flow.idempotency_key();
            let paid = flow.ask(&loan, Pay { payment: payment.clone(), euros }).timeout(PATIENCE).await;
            if let Ok(reference) = paid
                && flow.ask(&loan, Activate { payment: Some(reference) }).await.is_ok()
            {
                return Ok(Funded::Paid(reference));
            }
            // The payment may yet arrive. The API refuses one whose key has been reversed, however late it comes.
            flow.ask(&loan, Reverse { payment }).shielded().await?;
            Decline::NotPaid
        }
    };
    flow.ask(&loan, why).shielded().await?;
    Ok(Funded::Declined(why))
}
// ANCHOR_END: workflow

#[cfg(test)]
mod tests {
    use bombay::testing::{WorkflowTest, assert_replays};
    use bombay::workflow::Journal;

    use super::*;

    // ANCHOR: test
    #[test]
    fn a_payment_that_is_not_answered_in_time_is_reversed_before_the_loan_is_declined() {
        let loan = LoanId("L1".into());
        let paying = WorkflowTest::<Funding>::new(&loan)
            .when::<Loan>(&loan, LoanEvent::Approved { euros: 5_000 })
            .answer::<Score, _>(700);
        let (_, Pay { payment, .. }) = paying.asked::<Pay>();
        paying
            .advance(PATIENCE)
            .then_asked(&loan, Reverse { payment })
            .answer::<Reverse, _>(())
            .then_asked(&loan, Decline::NotPaid)
            .answer::<Decline, _>(())
            .then_returned(Ok(Funded::Declined(Decline::NotPaid)));
    }
    // ANCHOR_END: test

    // ANCHOR: journal
    #[test]
    fn fundings_that_are_under_way_can_go_on() {
        assert_replays::<Funding>(&Journal::from_bytes(include_bytes!("../../journals/reversed")).unwrap());
    }
    // ANCHOR_END: journal
}
