//! An account, which knows nothing of other accounts.

use serde::{Deserialize, Serialize};

use super::transfer::TransferId;

pub type AccountId = u8;

/// One side of a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leg {
    pub transfer: TransferId,
    pub amount: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Open(pub u32);

#[derive(Serialize, Deserialize)]
pub struct Freeze;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Debit(pub Leg);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Credit(pub Leg);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Refund(pub Leg);

#[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)]
pub enum AccountEvent {
    Opened(u32),
    Frozen,
    Debited(Leg),
    Credited(Leg),
    Refunded(Leg),
}

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("the account does not hold that much")]
    Short,
    #[error("the account is frozen")]
    Frozen,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Account {
    balance: i64,
    frozen: bool,
}

#[bombay::aggregate(name = "account", id = AccountId, event = AccountEvent, refusal = Refusal, snapshot = 1)]
impl Account {
    #[command(creates)]
    fn open(Open(balance): Open) -> AccountEvent {
        AccountEvent::Opened(balance)
    }

    #[command]
    fn freeze(&self, _: Freeze) -> Option<AccountEvent> {
        (!self.frozen).then_some(AccountEvent::Frozen)
    }

    #[command]
    fn debit(&self, Debit(leg): Debit) -> Result<AccountEvent, Refusal> {
        match self.frozen {
            true => Err(Refusal::Frozen),
            false if self.balance < leg.amount.into() => Err(Refusal::Short),
            false => Ok(AccountEvent::Debited(leg)),
        }
    }

    #[command]
    fn credit(&self, Credit(leg): Credit) -> Result<AccountEvent, Refusal> {
        if self.frozen { Err(Refusal::Frozen) } else { Ok(AccountEvent::Credited(leg)) }
    }

    /// A compensation must not be refused, or the money would have nowhere to go.
    #[command]
    fn refund(&self, Refund(leg): Refund) -> AccountEvent {
        AccountEvent::Refunded(leg)
    }

    #[apply]
    fn apply(&mut self, event: &AccountEvent) {
        self.balance += event.change();
        self.frozen |= *event == AccountEvent::Frozen;
    }
}

impl AccountEvent {
    pub fn change(&self) -> i64 {
        match *self {
            Self::Opened(amount) | Self::Credited(Leg { amount, .. }) | Self::Refunded(Leg { amount, .. }) => {
                amount.into()
            }
            Self::Debited(Leg { amount, .. }) => -i64::from(amount),
            Self::Frozen => 0,
        }
    }

    pub fn transfer(&self) -> Option<TransferId> {
        match self {
            Self::Debited(leg) | Self::Credited(leg) | Self::Refunded(leg) => Some(leg.transfer),
            Self::Opened(_) | Self::Frozen => None,
        }
    }
}
