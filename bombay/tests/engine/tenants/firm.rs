//! A bus with one of everything that a tenant can have: the bank's parts, wallets with unique handles, an indexed
//! projection and workflows.

use std::time::Duration;

use bombay::workflow::{Failed, Flow};
use bombay::{Options, Recorded, RowError, Rows};
use serde::{Deserialize, Serialize};

use super::vault::{Balance as Holds, Credit, Debit, Freeze, Name, Open as Fund, Pay, Wallet, WalletEvent};
use crate::bank::*;

pub const HOUR: Duration = Duration::from_hours(1);

#[derive(Debug, Default, Serialize, Deserialize, bombay::Indexed)]
#[index(by_balance = (balance))]
pub struct Rank {
    pub balance: u32,
}

#[bombay::projection(name = "rank", key = String)]
impl Rank {
    #[on(Wallet)]
    fn count(rows: &mut Rows<Self>, recorded: &Recorded<Wallet>) -> Result<(), RowError> {
        match recorded.event {
            WalletEvent::Opened(sum) | WalletEvent::Credited(sum) => rows.entry(&recorded.id)?.balance += sum as u32,
            WalletEvent::Debited(sum) => rows.entry(&recorded.id)?.balance -= sum as u32,
            _ => {}
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Knock(pub u32);

/// It has a call, a timer, a signal and a command in its journal.
#[bombay::workflow(name = "visit", sends(Outside: [Mail], Journal: [Write]), signals(Knock))]
pub async fn visit(flow: Flow<Visit>, key: String, text: String) -> Result<u32, Failed> {
    flow.ask(&key, Mail(text.clone())).await?;
    flow.sleep(HOUR).await?;
    let Knock(times) = flow.signal::<Knock>().await?;
    flow.ask(&id("visits"), Write(format!("{text} {times}"))).await?;
    Ok(times)
}

#[bombay::command_bus(
    routes(
        Account: [Open, Deposit, DepositTwice, Withdraw, Close, Remark, Instruct],
        Journal: [Write],
        Wallet: [Fund, Credit, Debit, Freeze, Name],
    ),
    queries(Account: [Balance], Wallet: [Holds]),
    effects(Outside: [Mail]),
    sinks(Outside: [Account]),
    sagas(Clerk, Farewell),
    projections(Statement, Rank),
    workflows(Visit, Pay),
)]
pub struct Firm;

pub async fn open(options: Options, outside: Outside) -> Result<Firm, bombay::Error> {
    Firm::open(options, outside.clone(), outside).await
}

pub async fn lines(bus: &bombay::Bus<Firm>, journal: &str) -> Vec<String> {
    let events = bus.history::<Journal>(&id(journal)).await.unwrap();
    events.into_iter().map(|Recorded { event: JournalEvent::Written(text), .. }| text).collect()
}
