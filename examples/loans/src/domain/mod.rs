//! The loan desk: an application with its officer and its papers, the workflows that let its offer lapse, fund it,
//! write its letter and close it, and the figures.

pub mod application;
pub mod calendar;
pub mod colleague;
pub mod dossier;
pub mod figures;
pub mod funding;
pub mod lapse;
pub mod letter;
pub mod loan;
pub mod officer;
pub mod partners;
pub mod retention;
#[cfg(test)]
mod simulation;

use self::application::{Application, Offer};
use self::colleague::Colleague;
use self::dossier::{Attach, CloseDossier, Detach, Dossier, Letter, UploadEnded};
use self::figures::{LapseDay, Month};
use self::funding::Funding;
use self::lapse::OfferLapse;
use self::letter::{Clerk, DecisionLetter, Write};
use self::loan::{Activate, Approve, Cancel, Claim, Close, Decline, Lapse, Loan, Record, SendOffer, Submit};
use self::officer::{Case, Cases, EndCase, Officer, TakeCase};
use self::partners::{Bureau, Pay, Payments, Reverse, Score};
use self::retention::Retention;

#[bombay::command_bus(
    routes(
        Loan: [Submit, Claim, Record, SendOffer, Approve, Activate, Decline, Cancel, Lapse, Close],
        Officer: [TakeCase, EndCase],
        Dossier: [Attach, UploadEnded, Detach, Letter, CloseDossier],
    ),
    queries(Officer: [Cases]),
    effects(Bureau: [Score], Payments: [Pay, Reverse], Clerk: [Write]),
    workflows(OfferLapse, Funding, Case, DecisionLetter, Retention),
    projections(Application, Offer, Dossier, Month, LapseDay),
    mirrors(Colleague),
)]
pub struct Desk;

#[test]
fn stored_data_stays_readable() {
    bombay::testing::assert_schema::<Desk>("schema.lock");
}
