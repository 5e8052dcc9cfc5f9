//! The loan desk: an application, the workflow that lets its offer lapse, the one that funds it, and the figures.

pub mod calendar;
pub mod figures;
pub mod funding;
pub mod lapse;
pub mod loan;
pub mod partners;
#[cfg(test)]
mod simulation;

use self::figures::{LapseDay, Month, Standing};
use self::funding::Funding;
use self::lapse::OfferLapse;
use self::loan::{Activate, Approve, Cancel, Decline, Lapse, Loan, Record, SendOffer, Submit};
use self::partners::{Bureau, Pay, Payments, Reverse, Score};

#[bombay::command_bus(
    routes(Loan: [Submit, Record, SendOffer, Approve, Activate, Decline, Cancel, Lapse]),
    effects(Bureau: [Score], Payments: [Pay, Reverse]),
    workflows(OfferLapse, Funding),
    projections(Standing, Month, LapseDay),
)]
pub struct Desk;

#[test]
fn stored_data_stays_readable() {
    bombay::testing::assert_schema::<Desk>("schema.lock");
}
