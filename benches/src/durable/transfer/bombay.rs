//! A transfer as a transaction of two commands, with default options and a caller's id.

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{ACCOUNTS, CENTS, OPENING_CENTS, Picking, measure};
use crate::cases::Figures;
use crate::durable::command_id;
use crate::durable::schema::Schema;
use crate::load::{self, Service};

const CALLERS: u32 = 256;

#[derive(Serialize, Deserialize)]
struct Open(i64);

#[derive(Serialize, Deserialize)]
struct Deposit(i64);

#[derive(Serialize, Deserialize)]
struct Withdraw(i64);

struct Balance;

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum AccountEvent {
    Deposited { cents: i64 },
    Withdrawn { cents: i64 },
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("the account has too little")]
struct Short;

#[derive(Debug, Default, Serialize, Deserialize)]
struct Account(i64);

#[bombay::aggregate(name = "account", id = i64, event = AccountEvent, refusal = Short, snapshot = 1)]
impl Account {
    #[command(creates)]
    fn open(Open(cents): Open) -> AccountEvent {
        AccountEvent::Deposited { cents }
    }

    #[command]
    fn deposit(&self, Deposit(cents): Deposit) -> AccountEvent {
        AccountEvent::Deposited { cents }
    }

    #[command]
    fn withdraw(&self, Withdraw(cents): Withdraw) -> Result<AccountEvent, Short> {
        if self.0 < cents { Err(Short) } else { Ok(AccountEvent::Withdrawn { cents }) }
    }

    #[query]
    fn balance(&self, _: Balance) -> i64 {
        self.0
    }

    #[apply]
    fn apply(&mut self, event: &AccountEvent) {
        self.0 += match *event {
            AccountEvent::Deposited { cents } => cents,
            AccountEvent::Withdrawn { cents } => -cents,
        };
    }
}

#[bombay::command_bus(routes(Account: [Open, Deposit, Withdraw]), queries(Account: [Balance]))]
struct Bank;

impl Service for (Bank, Picking) {
    async fn call(&self, _: u64) -> Result<()> {
        let (from, to) = self.1.pair()?;
        self.0.transaction().ask(&from, Withdraw(CENTS)).ask(&to, Deposit(CENTS)).id(command_id()).await?;
        Ok(())
    }
}

pub fn postgres(picking: Picking) -> Result<Figures> {
    load::two_workers(async move {
        let schema = Schema::create(1).await?;
        let (bank, accounts) = (Bank::open(schema.store()).await?, || stream::iter(1..=ACCOUNTS));
        let opening = accounts().map(|account| bank.ask(&account, Open(OPENING_CENTS)).into_future());
        opening.buffer_unordered(1_024).try_for_each(async |_| Ok(())).await?;
        let each = measure((bank.clone(), picking), CALLERS).await?;
        let balances = accounts().map(|account| bank.query(&account, Balance)).buffer_unordered(1_024);
        let total = balances.try_fold(0, async |total, balance| Ok(total + balance)).await?;
        ensure!(total == ACCOUNTS * OPENING_CENTS, "the total has changed");
        bank.shutdown().await?;
        schema.remove().await?;
        Ok(vec![(picking.workload(), each)])
    })
}
