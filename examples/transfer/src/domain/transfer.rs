//! What the payer and the payee have said about one transfer.

use serde::{Deserialize, Serialize};

use super::account::AccountId;

pub type TransferId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub from: AccountId,
    pub to: AccountId,
    pub amount: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Accept;

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum TransferEvent {
    Requested(Request),
    #[event(ends)]
    Accepted,
}

#[derive(Debug, Default)]
pub struct Transfer;

#[bombay::aggregate(name = "transfer", id = TransferId, event = TransferEvent)]
impl Transfer {
    #[command(creates)]
    fn request(request: Request) -> TransferEvent {
        TransferEvent::Requested(request)
    }

    #[command]
    fn accept(&self, _: Accept) -> TransferEvent {
        TransferEvent::Accepted
    }
}
