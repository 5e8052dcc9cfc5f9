//! The CPU time of a command in a cluster, PostgreSQL's included. Each node is this program again, with its place in the
//! environment, and has its share of the callers. It sends a round of commands for each line on its standard input.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bombay::remote::Network;
use bombay::{Options, Postgres};

use super::domain::Bank;
use super::schema::{self, Schema};
use super::{ACCOUNTS, COMMANDS};
use crate::cases::Figures;
use crate::load::{self, Service, saturate};

/// The schema, the node's index, and the endpoints of all nodes, with spaces between.
const PLACE: &str = "BENCH_NODE";
/// The unit of `/proc/stat`.
const TICK: Duration = Duration::from_millis(10);

/// The callers of one node, which have accounts of their own.
struct Share {
    bank: Bank,
    first: u64,
}

impl Service for Share {
    async fn call(&self, caller: u64) -> Result<()> {
        self.bank.call(self.first + caller).await
    }
}

async fn node(place: String) -> Result<Figures> {
    let [schema, index, endpoints @ ..] = &place.split(' ').collect::<Vec<_>>()[..] else {
        anyhow::bail!("{PLACE} is short")
    };
    let (index, callers) = (index.parse::<usize>()?, ACCOUNTS / endpoints.len() as u64);
    let network =
        endpoints[..index].iter().fold(Network::default().listen(endpoints[index]), |all, other| all.connect(*other));
    let bank = Bank::open(Options::new(Postgres::new(schema::url()?).schema(*schema)).cluster(network)).await?;
    let share = Arc::new(Share { bank: bank.clone(), first: index as u64 * callers });
    while tokio::task::spawn_blocking(|| std::io::stdin().read_line(&mut String::new())).await?? > 0 {
        saturate(&share, callers, COMMANDS).await?;
        println!();
    }
    bank.shutdown().await?;
    Ok(Vec::new())
}

fn round(nodes: &mut [Child]) -> Result<()> {
    for node in &mut *nodes {
        writeln!(node.stdin.as_mut().context("no input")?)?;
    }
    for node in nodes {
        let answer = BufReader::new(node.stdout.as_mut().context("no output")?).read_line(&mut String::new())?;
        ensure!(answer > 0, "a node has ended");
    }
    Ok(())
}

/// The time for which all of the machine's cores have been busy.
fn busy() -> Result<Duration> {
    let stat = std::fs::read_to_string("/proc/stat")?;
    let ticks = stat.split_whitespace().skip(1).take(7).map(str::parse).collect::<Result<Vec<u32>, _>>()?;
    let [user, nice, system, _idle, _waiting, interrupts, soft_interrupts] = ticks[..] else { anyhow::bail!("{stat}") };
    Ok(TICK * (user + nice + system + interrupts + soft_interrupts))
}

pub fn cpu<const NODES: usize>() -> Result<Figures> {
    if let Ok(place) = std::env::var(PLACE) {
        return load::two_workers(node(place));
    }
    load::two_workers(async {
        let schema = Schema::create(1).await?;
        let listeners = (0..NODES).map(|_| TcpListener::bind("127.0.0.1:0")).collect::<Result<Vec<_>, _>>()?;
        let endpoints = listeners.into_iter().map(|listener| Ok(format!("tcp/{}", listener.local_addr()?)));
        let endpoints = endpoints.collect::<Result<Vec<_>>>()?.join(" ");
        let start = |index| {
            let mut node = Command::new(std::env::current_exe()?);
            node.args(std::env::args().skip(1)).env(PLACE, format!("{} {index} {endpoints}", schema.name));
            node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()
        };
        let mut nodes = (0..NODES).map(start).collect::<Result<Vec<_>, _>>()?;
        // The first round writes the history, and lasts until the partitions are spread.
        let shares = "SELECT count(*) FROM leases WHERE holder IS NOT NULL GROUP BY holder";
        loop {
            round(&mut nodes)?;
            let shares: Vec<i64> = sqlx::query_scalar(shares).fetch_all(&schema.pool).await?;
            if shares.len() == NODES && shares.iter().sum::<i64>() == 64 {
                break;
            }
        }
        let before = busy()?;
        round(&mut nodes)?;
        let commands = ACCOUNTS / NODES as u64 * NODES as u64 * COMMANDS;
        let each = (busy()? - before).as_nanos() as f64 / commands as f64;
        for mut node in nodes {
            ensure!(node.wait()?.success(), "a node has failed");
        }
        schema.remove().await?;
        Ok(vec![("cluster_cpu", each)])
    })
}
