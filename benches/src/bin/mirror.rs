//! Measures how long a mirror takes to converge, beside a rebuild of the same rows from events, and the memory of each.
//! The rebuild, the source and the mirror are each a process of their own. `.ci/mirror` runs this.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::Context;
use bombay::remote::Network;
use bombay::wiring::{CommandBus, KeptBy};
use bombay::{Bus, Options, Postgres, Recorded, Rows, Store, ViewState};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Hire {
    number: u64,
    name: String,
    email: String,
}

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum TeamEvent {
    Hired(Hire),
}

#[derive(Debug, Default)]
struct Team;

#[bombay::aggregate(name = "team", id = u64, event = TeamEvent, always_exists)]
impl Team {
    #[command]
    fn hire(&self, hire: Hire) -> TeamEvent {
        TeamEvent::Hired(hire)
    }
}

#[bombay::offer(name = "employee", to = ["branch"])]
#[derive(Serialize, Deserialize)]
struct Employee {
    name: String,
    email: String,
    is_active: bool,
}

#[bombay::projection(name = "employee", key = u64)]
impl Employee {
    #[on(Team)]
    fn hired(rows: &mut Rows<Self>, recorded: &Recorded<Team>) {
        let TeamEvent::Hired(Hire { number, name, email }) = &recorded.event;
        rows.insert(number, Self { name: name.clone(), email: email.clone(), is_active: true });
    }
}

#[bombay::mirror(name = "employee", key = u64, from = "head")]
#[derive(Serialize, Deserialize)]
struct Colleague {
    name: String,
    email: String,
    is_active: bool,
}

#[bombay::command_bus(routes(Team: [Hire]))]
struct Log;

#[bombay::command_bus(routes(Team: [Hire]), projections(Employee), offers(Employee))]
struct Head;

#[bombay::command_bus(mirrors(Colleague))]
struct Branch;

/// What all processes of one measurement are told.
struct Case {
    rows: u64,
    folder: String,
    endpoint: String,
}

impl Case {
    /// A schema of the PostgreSQL in `BOMBAY_POSTGRES` if that is set, and otherwise an embedded store.
    fn options(&self, name: &str) -> Options {
        Options::new(match std::env::var("BOMBAY_POSTGRES") {
            Ok(url) => Postgres::new(url).schema(format!("{name}_{}", self.rows)).into(),
            Err(_) => Store::directory(Path::new(&self.folder).join(name)),
        })
    }

    fn command(&self, part: &str) -> anyhow::Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args([part, &self.rows.to_string(), &self.folder, &self.endpoint]);
        Ok(command)
    }

    /// Runs one part, and returns the seconds and the MiB that it prints.
    fn run(&self, part: &str) -> anyhow::Result<(f64, f64)> {
        figures(&String::from_utf8(self.command(part)?.stderr(Stdio::inherit()).output()?.stdout)?)
    }
}

fn figures(line: &str) -> anyhow::Result<(f64, f64)> {
    let (seconds, mebibytes) = line.trim().split_once(' ').context("a part has failed")?;
    Ok((seconds.parse()?, mebibytes.parse()?))
}

/// Prints the time since `start`, and the most memory that this process has had.
fn report(start: Instant) -> anyhow::Result<()> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no peak")?;
    let kibibytes: f64 = peak.trim_matches(|digit: char| !digit.is_ascii_digit()).parse()?;
    println!("{} {}", start.elapsed().as_secs_f64(), kibibytes / 1_024.0);
    Ok(())
}

/// Reports how long the rows of `P` take to be complete, and then checks that all are there.
async fn until_complete<B: CommandBus, P: KeptBy<B, Key = u64>>(
    bus: &Bus<B>,
    rows: u64,
    start: Instant,
) -> anyhow::Result<()> {
    while bus.view::<P>().caught_up().get(&0).await.is_err() {}
    anyhow::ensure!(bus.view::<P>().state().await? == ViewState::Current);
    report(start)?;
    let (mut after, mut count) = (None, 0);
    while let page @ [.., (last, _)] = &bus.view::<P>().page(after.as_ref(), 10_000).await?[..] {
        (after, count) = (Some(*last), count + page.len() as u64);
    }
    anyhow::ensure!(count == rows, "there are {count} rows");
    Ok(bus.shutdown().await?)
}

#[tokio::main]
async fn play(part: &str, case: Case) -> anyhow::Result<()> {
    match part {
        "log" => {
            let (log, start) = (Log::open(case.options("head")).await?, Instant::now());
            let hire = async |number: u64| {
                let (name, email) = (format!("Employee number {number}"), format!("employee.{number}@example.org"));
                log.ask(&(number % 100), Hire { number, name, email }).await.map(drop)
            };
            stream::iter(0..case.rows).map(hire).buffer_unordered(2_000).try_collect::<()>().await?;
            log.shutdown().await?;
            report(start)
        }
        "rebuild" => {
            let head = Head::open(case.options("head")).await?;
            until_complete::<_, Employee>(&head, case.rows, Instant::now()).await
        }
        "source" => {
            let head =
                Head::open(case.options("head").integration("head", Network::default().listen(&case.endpoint))).await?;
            head.settle().await?;
            let start = Instant::now();
            report(start)?;
            tokio::task::spawn_blocking(|| std::io::stdin().read_to_end(&mut Vec::new())).await??;
            report(start)
        }
        _ => {
            let branch =
                Branch::open(case.options("branch").integration("branch", Network::default().connect(&case.endpoint)))
                    .await?;
            until_complete::<_, Colleague>(&branch, case.rows, Instant::now()).await
        }
    }
}

fn measure(rows: u64) -> anyhow::Result<()> {
    let (folder, address) = (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0")?.local_addr()?);
    let case = Case { rows, folder: folder.path().display().to_string(), endpoint: format!("tcp/{address}") };
    case.run("log")?;
    let rebuild = case.run("rebuild")?;
    let mut source = case.command("source")?.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(source.stdout.take().context("no output")?).lines();
    let mut next_figures = || figures(&lines.next().context("the source has ended")??);
    let (_, idle) = next_figures()?;
    let mirror = case.run("mirror")?;
    drop(source.stdin.take());
    let (_, serving) = next_figures()?;
    source.wait()?;
    println!(
        "{rows} rows: rebuild {:.1} s and {:.0} MiB; mirror {:.1} s ({:.2}×) and {:.0} MiB; its source {idle:.0} MiB, then {serving:.0} MiB",
        rebuild.0,
        rebuild.1,
        mirror.0,
        mirror.0 / rebuild.0,
        mirror.1
    );
    Ok(())
}

fn main() -> anyhow::Result<()> {
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [part, rows, folder, endpoint] => {
            play(part, Case { rows: rows.parse()?, folder: folder.clone(), endpoint: endpoint.clone() })
        }
        [rows] => measure(rows.parse()?),
        _ => anyhow::bail!("give the number of rows"),
    }
}
