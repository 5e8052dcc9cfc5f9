//! An offer lapses if nothing follows it for a month, and the application is then cancelled.

use bombay::Recorded;
use bombay::workflow::{Failed, Flow};

use super::calendar::lapse_time;
use super::loan::{Lapse, Loan, LoanEvent, LoanId};
use super::retention::KEPT_FOR;

// ANCHOR: workflow
/// The version of the event that has sent the application's first offer.
fn first_offer(recorded: &Recorded<Loan>) -> Option<u64> {
    matches!(recorded.event, LoanEvent::OfferSent { .. }).then_some(recorded.version.get())
}

#[bombay::workflow(name = "offer-lapse", on(Loan, start = first_offer), sends(Loan: [Lapse]), purge_after = KEPT_FOR)]
pub async fn offer_lapse(flow: Flow<OfferLapse>, loan: LoanId, version: u64) -> Result<(), Failed> {
    let mut unanswered = Some((version, flow.now()));
    loop {
        let next = flow.event::<Loan>(|_| true);
        let next = match unanswered.take() {
            None => next.await?,
            Some((version, sent)) => match next.until(lapse_time(sent)).await {
                Err(Failed::TimedOut) => {
                    // The loan refuses this if a step has just come. Either way, its next event tells what happened.
                    let _ = flow.ask(&loan, Lapse { version }).await;
                    continue;
                }
                next => next?,
            },
        };
        match next.event {
            LoanEvent::OfferSent { .. } => unanswered = Some((next.version.get(), next.time())),
            event if event.status().is_some() => return Ok(()),
            _ => {}
        }
    }
}
// ANCHOR_END: workflow

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use bombay::testing::WorkflowTest;

    use super::super::loan::Step;
    use super::*;

    const DAY: Duration = Duration::from_hours(24);

    #[test]
    fn only_an_offer_that_nothing_follows_lapses_and_at_a_quarter_past_nine() {
        let (loan, sent) = (LoanId("L1".into()), "2011-10-01T09:15:00+02:00".parse().unwrap());
        let sent_twice = WorkflowTest::<OfferLapse>::new(&loan)
            .at(sent)
            .when::<Loan>(&loan, LoanEvent::OfferSent { by: None })
            .when::<Loan>(&loan, LoanEvent::Recorded(Step::OfferSentBack))
            .advance(10 * DAY)
            .when::<Loan>(&loan, LoanEvent::OfferSent { by: None });
        // The clocks go back an hour in between.
        sent_twice
            .advance(31 * DAY + Duration::from_mins(59))
            .then_waits()
            .advance(Duration::from_mins(1))
            .then_asked(&loan, Lapse { version: 3 })
            .answer::<Lapse, _>(())
            .when::<Loan>(&loan, LoanEvent::Lapsed)
            .then_returned(Ok(()));
    }
}
