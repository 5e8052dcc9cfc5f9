//! The loan desk: an application, its officer, the workflow that lets its offer lapse, the one that funds it, and the
//! figures.

pub mod application;
pub mod calendar;
pub mod figures;
pub mod funding;
pub mod lapse;
pub mod loan;
pub mod officer;
pub mod partners;
#[cfg(test)]
mod simulation;

use self::application::{Application, Offer};
use self::figures::{LapseDay, Month};
use self::funding::Funding;
use self::lapse::OfferLapse;
use self::loan::{Activate, Approve, Cancel, Claim, Decline, Lapse, Loan, Record, SendOffer, Submit};
use self::officer::{Case, Cases, EndCase, Officer, TakeCase};
use self::partners::{Bureau, Pay, Payments, Reverse, Score};

#[bombay::command_bus(
    routes(Loan: [Submit, Claim, Record, SendOffer, Approve, Activate, Decline, Cancel, Lapse], Officer: [TakeCase, EndCase]),
    queries(Officer: [Cases]),
    effects(Bureau: [Score], Payments: [Pay, Reverse]),
    workflows(OfferLapse, Funding, Case),
    projections(Application, Offer, Month, LapseDay),
)]
pub struct Desk;

#[test]
fn stored_data_stays_readable() {
    bombay::testing::assert_schema::<Desk>("schema.lock");
}
