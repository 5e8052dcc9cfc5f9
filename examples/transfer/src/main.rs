//! Makes random transfers among ten accounts. Kill it at any moment, and run it again: the total stays the same.

mod domain;
#[cfg(test)]
mod simulation;

use std::io::{Write, stdout};
use std::path::PathBuf;

use clap::Parser;
use futures_util::{StreamExt, TryStreamExt, stream};

use self::domain::Bank;
use self::domain::account::{AccountId, Freeze, Open};
use self::domain::books::{Balance, Status};
use self::domain::settlement::PATIENCE;
use self::domain::transfer::{Accept, Request, TransferId};

const ACCOUNTS: AccountId = 10;

/// Makes random transfers among ten accounts of 1,000 each, sees all of them to their end, and prints the total.
#[derive(Parser)]
struct Arguments {
    /// The store's directory, which is created if it is missing.
    data: PathBuf,
    /// How many transfers to request.
    #[arg(default_value_t = 20)]
    transfers: usize,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Arguments { data, transfers } = Arguments::parse();
    let bank = Bank::open(data).await?;
    for account in 0..ACCOUNTS {
        bank.ask(&account, Open(1_000)).id("open").await?;
    }
    bank.ask(&0, Freeze).await?;
    stream::iter(0..transfers).map(Ok).try_for_each_concurrent(16, |_| random_transfer(&bank)).await?;

    let mut statuses = settled_statuses(&bank).await?;
    while statuses.iter().any(|(_, status)| *status == Status::Held) {
        tokio::time::sleep(PATIENCE).await;
        statuses = settled_statuses(&bank).await?;
    }
    for (transfer, status) in statuses {
        writeln!(stdout(), "transfer {transfer}: {status:?}")?;
    }
    let balances = bank.view::<Balance>().range(..).await?;
    writeln!(stdout(), "total {}", balances.iter().map(|(_, balance)| balance.0).sum::<i64>())?;
    Ok(bank.shutdown().await?)
}

/// Some are too large, some go to a frozen or absent account, and some are never accepted.
async fn random_transfer(bank: &Bank) -> anyhow::Result<()> {
    let transfer = fastrand::u64(..);
    let request =
        Request { from: fastrand::u8(..ACCOUNTS), to: fastrand::u8(..=ACCOUNTS), amount: fastrand::u32(1..100) };
    bank.ask(&transfer, request).await?;
    writeln!(stdout(), "requested {transfer}")?;
    if fastrand::u8(..5) > 0 {
        bank.ask(&transfer, Accept).await?;
    }
    Ok(())
}

async fn settled_statuses(bank: &Bank) -> anyhow::Result<Vec<(TransferId, Status)>> {
    bank.settle().await?;
    let mut all: Vec<(TransferId, Status)> = Vec::new();
    loop {
        let page = bank.view::<Status>().page(all.last().map(|(transfer, _)| transfer), 1_000).await?;
        if page.is_empty() {
            return Ok(all);
        }
        all.extend(page);
    }
}
