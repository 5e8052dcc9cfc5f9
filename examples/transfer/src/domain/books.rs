//! The read models: each account's balance, and how far each transfer has got.

use bombay::{Recorded, RowError, Rows};
use serde::{Deserialize, Serialize};

use super::account::{Account, AccountEvent, AccountId};
use super::transfer::{Transfer, TransferEvent, TransferId};

#[derive(Default, Serialize, Deserialize)]
pub struct Balance(pub i64);

#[bombay::projection(name = "balance", key = AccountId)]
impl Balance {
    #[on(Account)]
    fn account(rows: &mut Rows<Self>, recorded: &Recorded<Account>) -> Result<(), RowError> {
        rows.entry(&recorded.id)?.0 += recorded.event.change();
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Status {
    NotDebited,
    Held,
    Arrived,
    Returned,
}

#[bombay::projection(name = "status", key = TransferId)]
impl Status {
    #[on(Transfer)]
    fn transfer(rows: &mut Rows<Self>, recorded: &Recorded<Transfer>) {
        if let TransferEvent::Requested(_) = recorded.event {
            rows.insert(&recorded.id, Self::NotDebited);
        }
    }

    #[on(Account)]
    fn account(rows: &mut Rows<Self>, recorded: &Recorded<Account>) {
        match recorded.event {
            AccountEvent::Debited(leg) => rows.insert(&leg.transfer, Self::Held),
            AccountEvent::Credited(leg) => rows.insert(&leg.transfer, Self::Arrived),
            AccountEvent::Refunded(leg) => rows.insert(&leg.transfer, Self::Returned),
            AccountEvent::Opened(_) | AccountEvent::Frozen => {}
        }
    }
}
