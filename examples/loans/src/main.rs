//! A bank's loan desk. The domain is in `domain/`; the rest is its command line.

mod domain;
mod http;
mod import;
mod log;
mod purge;
mod report;
#[cfg(feature = "service")]
mod service;
mod stand_in;
mod story;

use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bombay::personal::{KeyStore, MasterKey};
use bombay::{Options, Timestamp};
use clap::{Args, Parser, Subcommand};
use event_log::Place;

use self::domain::Desk;

use self::domain::letter::Clerk;
use self::domain::partners::{Bureau, Payments};
use self::http::Http;
use self::report::Report;
use self::stand_in::StandIn;

/// A bank's loan desk, on Bombay. With no command, it tells a short story on a made-up sample.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Replays the A_ and O_ rows of a CSV log, and calls no outside service. It is safe to run again, also after a crash.
    Import {
        /// Has the columns case_id, seq, activity, timestamp and case:AMOUNT_REQ, and may have org:resource.
        file: PathBuf,
        /// Spreads the applications over this many branches, in place of putting all in head-office. Give the same
        /// number each time.
        #[arg(long, value_name = "BRANCHES")]
        spread: Option<NonZeroU16>,
        #[command(flatten)]
        stores: Stores,
    },
    /// Prints the figures for each month, added up over all branches.
    Report {
        #[command(flatten)]
        stores: Stores,
        /// Prints JSON, with the lapses of each day as well.
        #[arg(long)]
        json: bool,
    },
    /// Closes and purges the applications from before a time that have been decided. The monthly figures stay.
    Purge {
        /// Such as 2012-01-01T00:00:00Z.
        #[arg(long, value_name = "TIME")]
        before: Timestamp,
        /// The directory of the keys, once the desk has applicants. Its master key is in LOANS_MASTER_KEY.
        #[arg(long, value_name = "DIR")]
        keys: Option<PathBuf>,
        #[command(flatten)]
        stores: Stores,
    },
    /// Stands in for the credit bureau and the payment API, and prints its URL for LOANS_BUREAU and LOANS_PAYMENTS.
    StandIn {
        /// Where it listens.
        #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8090")]
        listen: SocketAddr,
        /// How many of a hundred requests fail, half of them after they were carried out.
        #[arg(long, value_name = "PERCENT", default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=100))]
        fail: u8,
        /// The longest that a request takes.
        #[arg(long, value_name = "SECONDS", default_value_t = 0)]
        delay: u16,
    },
    /// Prints the system as a Mermaid flowchart.
    Diagram,
    /// Serves GraphQL and the console. Tokens come from LOANS_ISSUER or are signed with LOANS_SECRET, and have the
    /// scope officer or operator. An officer's has the claim branch. With LOANS_STAFF=1 and --integration-connect,
    /// an officer must also be active in the staff directory. It needs --keys and LOANS_MASTER_KEY.
    ///
    /// The service also has the commands token, migrate, upgrade, export, restore, skip-past, tenant, console, rotate-key, schema and scopes.
    #[cfg(feature = "service")]
    #[command(disable_help_flag = true, aliases = ["token", "migrate", "upgrade", "export", "restore", "skip-past", "tenant", "console", "rotate-key", "schema", "scopes"])]
    Serve {
        #[arg(allow_hyphen_values = true)]
        flags: Vec<std::ffi::OsString>,
    },
}

#[derive(Args)]
struct Stores {
    #[command(flatten)]
    first: Place,
    /// A further database, as `serve` takes it. It can be repeated.
    #[arg(long, value_name = "NAME=URL")]
    database: Vec<String>,
}

impl Stores {
    fn options(self) -> anyhow::Result<Options> {
        let others = self.database.iter().map(|flag| flag.split_once('=').context("write `--database` as NAME=URL"));
        let others =
            others.map(|other| other.and_then(|(name, place)| Ok((name, self.first.elsewhere(place).store()?))));
        let others = others.collect::<anyhow::Result<Vec<_>>>()?.into_iter();
        Ok(others.fold(Options::new(self.first.store()?), |options, (name, store)| options.database(name, store)))
    }
}

fn main() -> ExitCode {
    match Arguments::parse().command {
        #[cfg(feature = "service")]
        Some(Command::Serve { .. }) => service::main(),
        command => event_log::print(run(command)),
    }
}

#[tokio::main]
async fn run(command: Option<Command>) -> anyhow::Result<String> {
    let Some(command) = command else { return story::story().await };
    match command {
        Command::Import { file, spread, stores } => {
            let replay =
                async |desk: &Desk| import::replay(desk, &event_log::read_file(&file, log::read)?, spread).await;
            offline(stores.options()?.replay(), replay).await
        }
        Command::Report { stores, json } => {
            let report = offline(stores.options()?.read_only(), report).await?;
            Ok(if json { serde_json::to_string_pretty(&report)? + "\n" } else { report.to_string() })
        }
        Command::Purge { before, keys, stores } => {
            let keys = keys.map(|keys| MasterKey::from_env("LOANS_MASTER_KEY").map(|it| KeyStore::directory(keys, it)));
            let options = keys.transpose()?.into_iter().fold(stores.options()?, Options::keys);
            offline(options, async |desk| purge::older_than(desk, before).await).await
        }
        Command::StandIn { listen, fail, delay } => {
            let stand_in = Arc::new(StandIn::unreliable(f64::from(fail) / 100.0, Duration::from_secs(delay.into())));
            let listener =
                tokio::net::TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
            println!("{}", stand_in.serve(listener)?);
            std::future::pending().await
        }
        Command::Diagram => Ok(Desk::diagram()),
        #[cfg(feature = "service")]
        Command::Serve { .. } => unreachable!("`main` gives this to the service"),
    }
}

/// Opens a desk that can reach no outside service, for as long as `work` takes.
async fn offline<T>(options: Options, work: impl AsyncFnOnce(&Desk) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let desk =
        Desk::open(options.require_tenant(), Bureau(Http::Offline), Payments(Http::Offline), Clerk::default()).await?;
    let output = work(&desk).await;
    desk.shutdown().await?;
    output
}

async fn report(desk: &Desk) -> anyhow::Result<Report> {
    if desk.consumers().await?.iter().any(|consumer| consumer.name.starts_with("projection:month") && consumer.lag > 0)
    {
        eprintln!("note: these figures may be behind the log; if an import was interrupted, run it again");
    }
    Ok(Report::of(desk).await?)
}
