//! An account with snapshots, and a bus for it without a projection and with each version of one.

use anyhow::Result;
use bombay::{Recorded, RowError, Rows};
use serde::{Deserialize, Serialize};

use super::command_id;
use crate::load::Service;

#[derive(Serialize, Deserialize)]
pub struct Deposit {
    pub cents: u64,
}

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum AccountEvent {
    Deposited { cents: u64 },
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Account(u64);

#[bombay::aggregate(name = "account", id = u64, event = AccountEvent, always_exists, snapshot = 1)]
impl Account {
    #[command]
    fn deposit(&self, Deposit { cents }: Deposit) -> AccountEvent {
        AccountEvent::Deposited { cents }
    }

    #[apply]
    fn apply(&mut self, &AccountEvent::Deposited { cents }: &AccountEvent) {
        self.0 += cents;
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Deposits(pub u64);

#[bombay::projection(name = "deposits", key = u64, version = 1)]
impl Deposits {
    #[on(Account)]
    fn account(rows: &mut Rows<Self>, recorded: &Recorded<Account>) -> Result<(), RowError> {
        rows.entry(&recorded.id)?.0 += 1;
        Ok(())
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct NewDeposits(pub u64);

#[bombay::projection(name = "deposits", key = u64, version = 2)]
impl NewDeposits {
    #[on(Account)]
    fn account(rows: &mut Rows<Self>, recorded: &Recorded<Account>) -> Result<(), RowError> {
        rows.entry(&recorded.id)?.0 += 1;
        Ok(())
    }
}

#[bombay::command_bus(routes(Account: [Deposit]))]
pub struct Bank;

#[bombay::command_bus(routes(Account: [Deposit]), projections(Deposits))]
pub struct Booked;

#[bombay::command_bus(routes(Account: [Deposit]), projections(NewDeposits))]
pub struct Rebooked;

impl Service for Bank {
    async fn call(&self, account: u64) -> Result<()> {
        Ok(self.ask(&account, Deposit { cents: 1_250 }).id(command_id()).await.map(drop)?)
    }
}

impl Service for Booked {
    async fn call(&self, account: u64) -> Result<()> {
        Ok(self.ask(&account, Deposit { cents: 1_250 }).id(command_id()).await.map(drop)?)
    }
}
