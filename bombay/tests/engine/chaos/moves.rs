//! One tenant is moved between two databases under load, and the ledgers of it and its neighbour must be exact.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bombay::{Bus, Options, Postgres, TenantState};
use futures_util::future::{join, join_all};

use super::node::{Line, print, send};
use super::rig::{Rig, wait};
use crate::bank::*;
use crate::postgres::{Schema, url};

const TENANTS: [&str; 2] = ["nomad", "settled"];
const ACCOUNTS: u64 = 8;

/// The second database, which has the name of the schema.
fn east(schema: &str) -> Postgres {
    Postgres::new(format!("{}/{schema}", url().rsplit_once('/').unwrap().0)).schema(schema)
}

async fn open(options: Options, schema: &str) -> Bank {
    let options = options.database("east", east(schema)).new_tenants_in(["main"]).require_tenant();
    Bank::open(options, Outside::default(), Outside::default()).await.unwrap()
}

fn accounts() -> impl Iterator<Item = String> {
    (0..ACCOUNTS).map(|number| format!("a{number}")).chain([id("paid")])
}

pub async fn prepare(schema: &Schema) {
    schema.sql().await.batch_execute(&format!("CREATE DATABASE {}", schema.0)).await.unwrap();
    let bank = open(Options::new(schema.store()), &schema.0).await;
    for tenant in TENANTS {
        for account in accounts() {
            bank.tenant(tenant).ask(&account, Open).await.unwrap();
        }
    }
    bank.shutdown().await.unwrap();
}

/// A command's id starts with its kind, and ends with its tenant.
async fn load(bank: &Bank, tenant: &str, sent: &AtomicU64, is_done: &AtomicBool) {
    let bus = bank.tenant(tenant);
    while !is_done.load(Relaxed) {
        let random = bombay::__private::platform::random_u64();
        let (account, fresh) = (format!("a{}", random % ACCOUNTS), format!("{random:x} {tenant}"));
        let script = match random / ACCOUNTS % 4 {
            0 => Some(Script::PayAll(vec![id("paid")])),
            1 => Some(Script::Arm(bank.now() + Duration::from_millis(300), id("ring"))),
            _ => None,
        };
        match script {
            Some(script) => send(&bus, &account, &fresh, Instruct(Some(fresh.clone()), script)).await,
            None => send(&bus, &account, &format!("deposit {fresh}"), Deposit(1)).await,
        }
        sent.fetch_add((tenant == TENANTS[0]).into(), Relaxed);
    }
}

async fn keep_moving(bank: &Bank, sent: &AtomicU64, is_done: &AtomicBool) {
    for database in ["east", "main"].into_iter().cycle().take_while(|_| !is_done.load(Relaxed)) {
        print(&Line::Moving);
        while let Err(error) = bank.tenants().move_to(TENANTS[0], database).await {
            print(&Line::Failed(error.to_string()));
        }
        print(&Line::Moved);
        let goal = sent.load(Relaxed) + 50;
        wait(async || sent.load(Relaxed) >= goal || is_done.load(Relaxed)).await;
    }
}

pub async fn serve(options: Options, schema: &str, node: usize, is_done: &AtomicBool) {
    let (bank, sent) = (open(options, schema).await, AtomicU64::new(0));
    let loads = join_all((0..4).map(|client| load(&bank, TENANTS[client % 2], &sent, is_done)));
    join(loads, join_all((node == 0).then(|| keep_moving(&bank, &sent, is_done)))).await;
    bank.shutdown().await.unwrap();
}

/// Kills `node` once a move has come as far as the SQL condition `stage` says, and starts it again.
pub async fn kill_during_a_move(rig: &mut Rig, node: usize, stage: &str) {
    let sql = rig.sql().await;
    wait(async || sql.query_one(&format!("SELECT {stage}"), &[]).await.unwrap().get(0)).await;
    rig.signal(node, "KILL");
    rig.spread_over(2).await;
    rig.start(node);
    let moves = |rig: &Rig| rig.count(|_, line| matches!(line, Line::Moved));
    let goal = moves(rig) + 2;
    rig.until(|rig| moves(rig) >= goal).await;
}

pub async fn check_ledgers(rig: &Rig) {
    let bank = open(Options::new(rig.schema.store()), &rig.schema.0).await;
    let history = rig.history.lock().unwrap().clone();
    for tenant in TENANTS {
        check_ledger(&bank.tenant(tenant), tenant, &history).await;
    }
    assert!(bank.tenants().list(None, 9).await.unwrap().iter().all(|tenant| tenant.state == TenantState::Active));
    assert_eq!(bank.tenants().dead_letters().list(None, 9).await.unwrap(), []);
    let [begun, done] = [rig.count(|_, it| matches!(it, Line::Moving)), rig.count(|_, it| matches!(it, Line::Moved))];
    println!("{done} of {begun} moves were not killed");
    assert!(begun > done, "no move was killed");
}

async fn check_ledger(bus: &Bus<Bank>, tenant: &str, history: &[(usize, Line)]) {
    let (mut stored, mut instructions) = (BTreeMap::new(), Vec::new());
    for account in accounts().filter(|account| account != "paid") {
        for recorded in bus.history::<Account>(&account).await.unwrap() {
            let command = recorded.metadata.command_id().unwrap().to_string();
            assert_eq!(stored.insert(command, (account.clone(), recorded.version.get())), None, "it is stored twice");
            if let AccountEvent::Instructed(Some(key), script) = recorded.event {
                instructions.push((key, script));
            }
        }
    }
    for (_, line) in history {
        if let Line::Acknowledged { account, id, version, .. } = line {
            assert_eq!(stored.get(id), id.ends_with(tenant).then_some(&(account.clone(), *version)), "{id}");
        }
    }
    let (alarms, payments): (Vec<_>, Vec<_>) = instructions.into_iter().partition(|it| matches!(it.1, Script::Arm(..)));
    let last =
        alarms.iter().filter_map(|(_, script)| if let Script::Arm(at, _) = script { Some(*at) } else { None }).max();
    wait(async || Some(bus.now()) > last).await;
    bus.settle().await.unwrap();
    for (key, _) in &alarms {
        assert_eq!(bus.history::<Journal>(key).await.unwrap().len(), 1, "the deadline of {key}");
    }
    assert_eq!(bus.query(&id("paid"), Balance).await.unwrap(), payments.len() as u64);
    for account in accounts() {
        let events = bus.history::<Account>(&account).await.unwrap().len() as u64;
        assert_eq!(bus.view::<Statement>().get(&account).await.unwrap().unwrap().events, events, "{account}");
    }
    println!("{tenant}: {} commands, {} payments and {} deadlines", stored.len(), payments.len(), alarms.len());
}
