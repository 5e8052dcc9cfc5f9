//! One node with its own load. It prints what it is told, and stops in good order when its input ends.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bombay::__private::Faults;
use bombay::remote::Network;
use bombay::wiring::HandledBy;
use bombay::{Options, Postgres, Store, Stored, Timestamp};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use crate::bank::*;

pub const ACCOUNTS: u64 = 60;
pub const SETTINGS: &str = "BOMBAY_NODE";

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub url: String,
    pub schema: String,
    pub listen: String,
    pub connect: Vec<String>,
    pub node: usize,
    pub load: Load,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Load {
    Bank {
        is_fenced: bool,
    },
    /// Racing claims and transfers.
    Claims,
    /// Two tenants on two databases, of which the first node moves one to and fro.
    Moves,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Line {
    Acknowledged { account: String, id: String, version: u64, is_deposit: bool, sent: Timestamp, answered: Timestamp },
    Read { account: String, balance: u64, sent: Timestamp },
    Claimed { handle: String, wallet: String, has_won: bool },
    Total(u64),
    Moving,
    Moved,
    Failed(String),
}

pub fn print(line: &Line) {
    println!("{}", serde_json::to_string(line).unwrap());
}

/// Sends it under one id until it is acknowledged.
pub async fn send<C: HandledBy<Bank, Target = Account> + Stored + Clone + Send>(
    bank: &bombay::Bus<Bank>,
    account: &String,
    id: &str,
    command: C,
) {
    let (sent, is_deposit) = (bank.now(), id.starts_with("deposit"));
    loop {
        match bank.ask(account, command.clone()).id(id).await {
            Ok(receipt) => {
                let (account, id, version, answered) =
                    (account.clone(), id.into(), receipt.version().get(), bank.now());
                return print(&Line::Acknowledged { account, id, version, is_deposit, sent, answered });
            }
            Err(error) => print(&Line::Failed(error.to_string())),
        }
    }
}

async fn load(bank: &Bank, is_done: &AtomicBool) {
    while !is_done.load(Relaxed) {
        let random = bombay::__private::platform::random_u64();
        let (account, fresh) = (format!("a{}", random % ACCOUNTS), format!("{random:x}"));
        match random / ACCOUNTS % 4 {
            0 => send(bank, &account, &format!("deposit {fresh}"), Deposit(1)).await,
            1 => send(bank, &fresh, "open", Open).await,
            2 => {
                send(
                    bank,
                    &account,
                    &fresh,
                    Instruct(Some(fresh.clone()), Script::Arm(bank.now() + Duration::from_millis(300), id("ring"))),
                )
                .await
            }
            _ => {
                let sent = bank.now();
                print(&match bank.query(&account, Balance).await {
                    Ok(balance) => Line::Read { account, balance, sent },
                    Err(error) => Line::Failed(error.to_string()),
                });
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "started by the other tests here"]
async fn serve() {
    let Ok(settings) = std::env::var(SETTINGS) else { return };
    let (Settings { url, schema, listen, connect, node, load: kind }, faults) =
        (serde_json::from_str(&settings).unwrap(), Faults::default());
    if let Load::Bank { is_fenced: false } = kind {
        faults.ignore_fences();
    }
    let network = connect.iter().fold(Network::default().listen(&listen), |network, other| network.connect(other));
    let options = Options::new(Store::from(Postgres::new(url).schema(&schema)).with_faults(&faults)).cluster(network);
    let is_done = Arc::new(AtomicBool::new(false));
    let at_end = is_done.clone();
    std::thread::spawn(move || at_end.store(std::io::stdin().read_to_end(&mut Vec::new()).is_ok(), Relaxed));
    println!();
    if let Load::Claims = kind {
        return super::claims::serve(options, node, &is_done).await;
    }
    if let Load::Moves = kind {
        return super::moves::serve(options, &schema, node, &is_done).await;
    }
    let bank = Bank::open(options, Outside::default(), Outside::default()).await.unwrap();
    join_all((0..8).map(|_| load(&bank, &is_done))).await;
    bank.shutdown().await.unwrap();
}
