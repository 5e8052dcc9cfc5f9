//! A load of racing claims and random transfers, and its check.
//!
//! In each race 100 new wallets claim one handle, a third of them from each node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bombay::{CommandError, ConsumerOptions, Options};
use futures_util::future::join_all;

use super::node::{Line, print};
use super::rig::Rig;
use crate::boundary::vault::*;
use crate::postgres::Schema;

const WALLETS: u64 = 20;
const TOTAL: u64 = WALLETS * 100;

fn wallets() -> impl Iterator<Item = String> {
    (0..WALLETS).map(|number| format!("w{number}"))
}

pub async fn prepare(schema: &Schema) {
    let vault = Vault::open(schema.site().options()).await.unwrap();
    wallets().fold(vault.transaction(), |all, wallet| all.ask(&wallet, Open(100))).await.unwrap();
    vault.settle().await.unwrap();
    vault.shutdown().await.unwrap();
}

/// Sends until there is an answer. `None` is a refusal.
async fn answered<T, C, R: std::fmt::Display>(send: impl AsyncFn() -> Result<T, CommandError<C, R>>) -> Option<T> {
    loop {
        match send().await {
            Ok(answer) => return Some(answer),
            Err(CommandError::Refused(_)) => return None,
            Err(error) => print(&Line::Failed(error.to_string())),
        }
    }
}

/// All nodes begin a race at about the same time, since it is numbered by the clock.
async fn race(vault: &Vault, node: usize, is_done: &AtomicBool) {
    let mut glances = tokio::time::interval(std::time::Duration::from_millis(5));
    let mut last = 0;
    while !is_done.load(Relaxed) {
        glances.tick().await;
        let race = vault.now().unix_micros() / 3_000_000;
        if std::mem::replace(&mut last, race) == race {
            continue;
        }
        join_all((node..100).step_by(3).map(async |racer| {
            let (handle, wallet) = (format!("h{race}"), format!("r{race}-{racer}"));
            answered(async || vault.ask(&wallet, Open(0)).id("open").await).await;
            let has_won = answered(async || vault.ask(&wallet, name(&handle)).id("claim").await).await.is_some();
            print(&Line::Claimed { handle, wallet, has_won });
        }))
        .await;
    }
}

async fn transfer(vault: &Vault, is_done: &AtomicBool) {
    while !is_done.load(Relaxed) {
        let [from, to] = [(); 2].map(|()| format!("w{}", fastrand::u64(..WALLETS)));
        let (id, amount, sent) = (format!("{:x}", fastrand::u128(..)), fastrand::u64(..50), vault.now());
        if let Some(receipts) = answered(async || vault.transfer(&from, &to, amount).id(&*id).await).await {
            let (version, answered) = (receipts[1].version().get(), vault.now());
            print(&Line::Acknowledged { account: to, id, version, is_deposit: false, sent, answered });
        }
        let rows = vault.view::<Funds>().range("w".to_owned().."x".to_owned()).await;
        print(&rows.map_or_else(
            |error| Line::Failed(error.to_string()),
            |rows| Line::Total(rows.iter().map(|row| row.1.0).sum()),
        ));
    }
}

pub async fn serve(options: Options, node: usize, is_done: &AtomicBool) {
    // Small batches of an odd size would end within a transaction all the time.
    let vault = Vault::open(options.consumers(ConsumerOptions::default().commit_every(15))).await.unwrap();
    tokio::join!(race(&vault, node, is_done), join_all((0..6).map(|_| transfer(&vault, is_done))));
    vault.shutdown().await.unwrap();
}

pub async fn violations(rig: &Rig) -> Vec<String> {
    let (vault, mut found) = (Vault::open(rig.schema.site().options()).await.unwrap(), Vec::new());
    let history: Vec<Line> = rig.history.lock().unwrap().iter().map(|(_, line)| line.clone()).collect();
    let mut streams = BTreeMap::new();
    for wallet in wallets() {
        streams.insert(wallet.clone(), vault.history::<Wallet>(&wallet).await.unwrap());
    }
    let (mut races, mut reads) = (BTreeMap::<_, BTreeMap<_, _>>::new(), 0);
    for line in &history {
        match line {
            Line::Total(TOTAL) => reads += 1,
            Line::Total(total) => found.push(format!("a read has the total {total}")),
            Line::Claimed { handle, wallet, has_won } => _ = races.entry(handle).or_default().insert(wallet, *has_won),
            Line::Acknowledged { account, id, version, .. } => {
                let stored = streams[account].get(*version as usize - 1).and_then(|event| event.metadata.command_id());
                found.extend((stored.map(|id| id.as_str()) != Some(id)).then(|| format!("the transfer {id} is lost")));
            }
            _ => {}
        }
    }
    let mut events = BTreeMap::<_, u32>::new();
    streams
        .values()
        .flat_map(|it| &it[1..])
        .for_each(|event| *events.entry(event.metadata.command_id().unwrap().as_str()).or_default() += 1);
    found.extend(
        events
            .iter()
            .filter(|(_, count)| **count != 2)
            .map(|(id, count)| format!("the transfer {id} has {count} events")),
    );
    let balances = join_all(wallets().map(async |wallet| vault.query(&wallet, Balance).await.unwrap())).await;
    found.extend((balances.iter().sum::<u64>() != TOTAL).then(|| format!("the balances are {balances:?}")));

    for (handle, claims) in &races {
        // A winner may have been killed before it could say so, so the store is asked who has the event.
        let mut winners = BTreeSet::new();
        for wallet in (0..100).map(|racer| format!("r{}-{racer}", &handle[1..])) {
            let has_event = vault.history::<Wallet>(&wallet).await.is_ok_and(|events| events.len() > 1);
            found.extend((claims.get(&wallet) == Some(&!has_event)).then(|| format!("{wallet} was told wrong")));
            winners.extend(has_event.then_some(wallet));
        }
        if winners.len() != 1 || vault.holder_of(handle).await.as_ref() != winners.first() {
            found.push(format!("{handle} has the winners {winners:?}"));
        }
    }
    let whole = races.values().filter(|claims| claims.len() == 100).count();
    println!(
        "checked {} races ({whole} with all 100 answers), {} transfers and {reads} totals",
        races.len(),
        events.len()
    );
    found.extend((whole == 0 || reads == 0).then(|| "too little has been checked".into()));
    vault.shutdown().await.unwrap();
    found
}
