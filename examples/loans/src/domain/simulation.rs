//! The desk under crashes and a bad network, with a payment API that fails, hangs and answers late.

use std::sync::Arc;
use std::time::Duration;

use bombay::BoxError;
use bombay::testing::{Simulated, Simulation};

use super::Desk;
use super::application::Application;
use super::dossier::Dossier;
use super::funding::{Funding, PATIENCE};
use super::letter::Clerk;
use super::loan::{Approve, Cancel, LoanId, SendOffer, Status, Submit};
use super::officer::{Cases, MAX_CASES, OfficerId, claim};
use super::partners::{Bureau, Payments};
use crate::http::Http;
use crate::stand_in::{Mishap, StandIn};

const LOANS: u32 = 3;

/// What happens to the API's requests, in turn.
fn mishaps(sim: &Simulated<Desk>) -> Vec<Mishap> {
    let delay = || PATIENCE * sim.random(0..30) / 10;
    let mishap = |_| match sim.random(0..6) {
        0 => Mishap::FailsBefore,
        1 => Mishap::FailsAfter,
        2 => Mishap::ArrivesLate(delay()),
        3 => Mishap::AnswersLate(delay()),
        4 => Mishap::AnswersLate(Duration::MAX),
        _ => Mishap::None,
    };
    (0..sim.random(0..10)).map(mishap).collect()
}

async fn loans(sim: &Simulated<Desk>, api: &StandIn) -> Result<(), BoxError> {
    api.reset(mishaps(sim));
    let loan = |number| LoanId(format!("L{number}"));
    sim.concurrently(LOANS, async |number| {
        sim.ask(&loan(number), Submit::by(&format!("{number}@example.org"), 1_000)).await?;
        sim.transaction(|all| claim(all, &loan(number), "desk-1")).await?;
        sim.ask_as("desk-1", &loan(number), SendOffer).await?;
        sim.ask_as("desk-2", &loan(number), Approve).await?;
        bombay::sleep(PATIENCE * sim.random(0..20) / 10).await;
        assert!(sim.ask(&loan(number), Cancel).await.is_err());
        if sim.random(0..4) == 0 {
            // The funding may have ended, and then refuses this.
            let _ = sim.cancel::<Funding>(&loan(number)).await;
        }
        Ok(())
    })
    .await?;
    sim.settle().await;
    // A request that is still on its way to the API gets there.
    bombay::sleep(3 * PATIENCE).await;

    let desk = sim.settle().await;
    for (loan, Application { status, .. }) in desk.view::<Application>().range(..).await? {
        let letter = desk.view::<Dossier>().get(&loan).await?.and_then(|dossier| dossier.letter).ok_or("no letter")?;
        assert!(letter.is_cut_short || letter.text.contains("glad") == (status == Status::Active), "{letter:?}");
        let outcome = (status, api.paid_to(&loan));
        assert!(matches!(outcome, (Status::Active, 1_000) | (Status::Declined, 0)), "{loan:?} is {outcome:?}");
    }
    Ok(())
}

fn simulation(api: &Arc<StandIn>) -> Simulation<Desk> {
    let partner = Http::Direct(api.clone());
    Simulation::new(move |options| {
        Desk::open(
            options,
            Bureau(Http::Direct(Arc::default())),
            Payments(partner.clone()),
            Clerk(Duration::from_millis(50)),
        )
    })
    .keys()
}

fn simulate(nodes: usize) {
    let api = Arc::new(StandIn::default());
    simulation(&api).nodes(nodes).seeds(0..30).run(async |sim| loans(sim, &api).await);
}

/// Seven applicants apply twice each, and one officer claims all that get through.
#[test]
fn sim_an_applicant_has_one_open_application_and_an_officer_five_cases() {
    simulation(&Arc::default()).nodes(3).seeds(0..10).run(async |sim| {
        let officer = OfficerId("desk-1".into());
        sim.concurrently(14, async |number| {
            let (loan, email) = (LoanId(format!("L{number}")), format!("{}@example.org", number / 2));
            if sim.ask(&loan, Submit::by(&email, 1_000)).await.is_ok() {
                let _ = sim.transaction(|all| claim(all, &loan, &officer.0)).await;
            }
            Ok(())
        })
        .await?;
        let desk = sim.settle().await;
        let cases = desk.query(&officer, Cases).await?;
        assert_eq!((desk.view::<Application>().range(..).await?.len(), cases.len()), (7, MAX_CASES.into()));
        sim.ask(&LoanId(cases[0].clone()), Cancel).await?;
        assert_eq!(sim.settle().await.query(&officer, Cases).await?, cases[1..]);
        Ok(())
    });
}

#[test]
fn sim_no_loan_is_paid_twice_or_active_without_its_money_or_declined_with_it_on_one_node() {
    simulate(1);
}

#[test]
fn sim_no_loan_is_paid_twice_or_active_without_its_money_or_declined_with_it_on_three_nodes() {
    simulate(3);
}
