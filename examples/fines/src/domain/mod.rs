//! The office: a fine, the saga that adds its penalty, its account, and the figures for the report.

pub mod account;
pub mod calendar;
pub mod cents;
pub mod dunning;
pub mod figures;
pub mod fine;
#[cfg(test)]
mod simulation;

use self::account::Account;
use self::dunning::Dunning;
use self::figures::{PenaltyDay, Year};
use self::fine::{AddPenalty, Appeal, Balance, Collect, Fine, Issue, Notify, Pay, Post};

#[bombay::command_bus(
    routes(Fine: [Issue, Post, Notify, Pay, AddPenalty, Collect, Appeal]),
    queries(Fine: [Balance]),
    sagas(Dunning),
    projections(Account, Year, PenaltyDay),
)]
pub struct Office;

#[test]
fn stored_data_stays_readable() {
    bombay::testing::assert_schema::<Office>("schema.lock");
}
