//! A short story on a made-up sample: history is replayed, and then the desk goes live, funds two loans, refuses
//! what breaks its rules, and forgets an applicant.

use std::fmt::Write;
use std::sync::Arc;

use bombay::personal::{KeyStore, subject_of};
use bombay::{Bus, Options, Store};
use tokio::net::TcpListener;

use crate::domain::Desk;
use crate::domain::application::Application;
use crate::domain::funding::Funding;
use crate::domain::lapse::OfferLapse;
use crate::domain::letter::Clerk;
use crate::domain::loan::{Approve, Loan, LoanId, SendOffer, Submit};
use crate::domain::officer::{MAX_CASES, claim};
use crate::domain::partners::{Bureau, Payments};
use crate::http::Http;
use crate::import::HEAD_OFFICE;
use crate::report::Report;
use crate::stand_in::{Mishap, StandIn};
use crate::{import, log, offline};

pub async fn story() -> anyhow::Result<String> {
    let (store, rows) = (Store::memory(), log::read(include_bytes!("../sample.csv"))?);
    let mut story = offline(Options::new(store.clone()).replay(), async |desk| {
        let (summary, report) = (import::replay(desk, &rows, None).await?, Report::of(desk).await?);
        let journal = desk.tenant(HEAD_OFFICE).workflow::<OfferLapse>(&LoanId("S2".into())).journal().await?;
        Ok(format!("A made-up sample, replayed:\n{summary}\n{report}\nNobody answered the offer of S2:\n{journal}"))
    })
    .await?;

    let api = Arc::new(StandIn::default());
    // The first request is for a score. The second is the payment, which is made although its answer is an error.
    api.reset([Mishap::None, Mishap::FailsAfter]);
    let http = Http::new(&api.serve(TcpListener::bind("127.0.0.1:0").await?)?)?;
    let options = Options::new(store).keys(KeyStore::memory());
    let desk = Desk::open(options, Bureau(http.clone()), Payments(http), Clerk::default()).await?.tenant(HEAD_OFFICE);
    writeln!(story, "\nNow the desk is live, and its payment API loses an answer.")?;
    for (loan, euros) in [("L1", 5_000), ("L9", 8_000)] {
        let loan = LoanId(loan.into());
        desk.ask(&loan, Submit::by(&format!("{}@example.org", loan.0), euros)).await?;
        claim(desk.transaction(), &loan, "desk-1").await?;
        desk.ask(&loan, SendOffer).principal("desk-1").await?;
        desk.ask(&loan, Approve).principal("desk-2").await?;
        let funded = desk.workflow::<Funding>(&loan).result().await??;
        writeln!(story, "{} asks for € {euros}: {funded:?}, and the API has paid € {}", loan.0, api.paid_to(&loan))?;
    }
    writeln!(story, "\nIts rules:")?;
    for refusal in break_rules(&desk).await? {
        writeln!(story, "{refusal}")?;
    }
    let loan = LoanId("L9".into());
    let email = async || desk.view::<Application>().caught_up().get(&loan).await.map(|row| row?.email?.get());
    writeln!(story, "\nThe applicant of L9 is {:?}, and asks to be forgotten.", email().await?)?;
    desk.forget(&subject_of::<Loan>(&loan)).await?;
    writeln!(story, "The applicant of L9 is {:?}.", email().await?)?;
    desk.shutdown().await?;
    Ok(story)
}

/// What the desk says to one more case than an officer may have, to a second application, and to an officer's approval
/// of their own offer.
async fn break_rules(desk: &Bus<Desk>) -> anyhow::Result<Vec<String>> {
    let loan = |number| LoanId(format!("R{number}"));
    let application = |number| Submit::by(&format!("applicant-{number}@example.org"), 1_000);
    let mut refusals = Vec::new();
    for number in 0..=MAX_CASES {
        desk.ask(&loan(number), application(number)).await?;
        refusals.extend(claim(desk.transaction(), &loan(number), "desk-3").await.err().map(|error| error.to_string()));
    }
    refusals.extend(desk.ask(&loan(99), application(0)).await.err().map(|error| error.to_string()));
    desk.ask(&loan(0), SendOffer).principal("desk-3").await?;
    refusals.extend(desk.ask(&loan(0), Approve).principal("desk-3").await.err().map(|error| error.to_string()));
    Ok(refusals)
}
