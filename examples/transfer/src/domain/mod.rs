//! Money leaves one account, waits for the payee to accept it, and arrives or goes back.

pub mod account;
pub mod books;
pub mod settlement;
pub mod transfer;
#[cfg(test)]
pub mod workflow;

use self::account::{Account, Credit, Debit, Freeze, Open, Refund};
use self::books::{Balance, Status};
use self::settlement::Settlement;
use self::transfer::{Accept, Request, Transfer};

#[bombay::command_bus(
    routes(Account: [Open, Freeze, Debit, Credit, Refund], Transfer: [Request, Accept]),
    sagas(Settlement),
    projections(Balance, Status),
)]
pub struct Bank;
