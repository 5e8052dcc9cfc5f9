//! A declined application is closed once its applicant can no longer object, and is purged a year later.

use std::time::Duration;

use bombay::Recorded;
use bombay::workflow::{Failed, Flow};

use super::dossier::{CloseDossier, Dossier};
use super::loan::{Close, Loan, LoanEvent, LoanId};

// ANCHOR: workflow
const TIME_TO_OBJECT: Duration = Duration::from_hours(30 * 24);
/// How long a closed application is kept, and a workflow that has ended.
pub const KEPT_FOR: Duration = Duration::from_hours(365 * 24);

/// The bank's earlier system had rules of its own, so `loans purge` decides on imported history.
fn declined(recorded: &Recorded<Loan>) -> Option<()> {
    (matches!(recorded.event, LoanEvent::Declined(_)) && !recorded.metadata.is_imported()).then_some(())
}

#[bombay::workflow(
    name = "retention",
    on(Loan, start = declined),
    sends(Loan: [Close], Dossier: [CloseDossier]),
    purge_after = KEPT_FOR,
)]
pub async fn retention(flow: Flow<Retention>, loan: LoanId) -> Result<(), Failed> {
    flow.sleep(TIME_TO_OBJECT).await?;
    Ok(flow.transaction().ask(&loan, Close).ask(&loan, CloseDossier).await?)
}
// ANCHOR_END: workflow

#[cfg(test)]
mod tests {
    use bombay::personal::KeyStore;
    use bombay::testing::TestClock;
    use bombay::{Error, Options, Store};

    use super::super::Desk;
    use super::super::application::Application;
    use super::super::figures::Month;
    use super::super::loan::{Decline, Submit};
    use super::*;

    #[tokio::test]
    async fn a_declined_application_goes_after_thirteen_months_and_stays_in_the_figures() {
        let clock = TestClock::default();
        let options = Options::new(Store::memory()).keys(KeyStore::memory()).clock(&clock);
        let checks = async |desk: &Desk| {
            let (north, [declined, open]) = (desk.tenant("north"), ["L1", "L2"].map(|number| LoanId(number.into())));
            for loan in [&declined, &open] {
                north.ask(loan, Submit::by(&format!("{}@example.org", loan.0), 900)).await?;
            }
            north.ask(&declined, Decline::ByOfficer).await?;
            clock.run_for(desk, TIME_TO_OBJECT + KEPT_FOR).await?;
            desk.purge_expired().await?;
            assert_eq!(north.history::<Loan>(&declined).await.err(), Some(Error::Purged));
            assert_eq!(north.view::<Application>().caught_up().range(..).await?.len(), 1);
            assert_eq!(north.view::<Month>().range(..).await?[0].1.declined, 1);
            Ok(())
        };
        crate::offline(options, checks).await.unwrap();
    }
}
