//! A police office's traffic fines. The domain is in `domain/`; the rest is its command line.

#[cfg(not(feature = "service"))]
mod backup;
mod domain;
mod import;
mod log;
mod node;
mod report;
#[cfg(feature = "service")]
mod service;
mod story;

use std::path::PathBuf;
use std::process::ExitCode;

use bombay::{Options, Store};
use clap::{Parser, Subcommand};
use event_log::Place;

use self::domain::Office;
use self::domain::figures::{PenaltyDay, Year};
use self::domain::fine::FineId;
use self::report::Report;

// Tests turn on every feature, and are meant to run on the system's allocator.
#[cfg(all(feature = "mimalloc", not(debug_assertions)))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A police office's traffic fines, on Bombay. With no command, it plays a small made-up sample.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Sends the rows of a CSV log through the bus. It is safe to run again, and goes on after a crash.
    Import {
        /// Has the columns case_id, seq, activity, timestamp, amount, expense and paymentAmount.
        file: PathBuf,
        #[command(flatten)]
        place: Place,
    },
    /// Prints the figures for each year.
    Report {
        #[command(flatten)]
        place: Place,
        /// Prints JSON, with the penalties of each day as well.
        #[arg(long)]
        json: bool,
    },
    /// Prints one fine's history.
    Show {
        /// The fine's case_id.
        id: String,
        #[command(flatten)]
        place: Place,
    },
    /// Writes the whole store to a new file.
    Export(Backup),
    /// Fills an empty store from an export.
    Restore(Backup),
    /// Serves GraphQL, live views and the console. Tokens are signed with FINES_SECRET.
    #[cfg(feature = "service")]
    Serve(Passed),
    /// Creates the store, or brings it up to date.
    #[cfg(feature = "service")]
    Migrate(Passed),
    /// Raises the store to the newest format. Older releases cannot open it afterwards.
    #[cfg(feature = "service")]
    Upgrade(Passed),
    /// Makes the log go on above a position, after a restore that no running node has seen.
    #[cfg(feature = "service")]
    SkipPast(Passed),
    /// Does what the console does, through a running service, with the token in FINES_TOKEN.
    #[cfg(feature = "service")]
    Console(Passed),
    /// Prints the GraphQL schema.
    #[cfg(feature = "service")]
    Schema(Passed),
    /// Prints a bearer token, signed with FINES_SECRET.
    #[cfg(feature = "service")]
    Token {
        /// clerk, operator or offender:ID.
        role: String,
        /// How long it is valid.
        #[arg(long, value_name = "SECONDS", default_value_t = 12 * 3_600)]
        valid_for: u32,
    },
    /// Runs one node of a cluster until it is told to stop.
    Node(node::Node),
    /// Prints the system as a Mermaid flowchart.
    Diagram,
}

/// The service reads these flags itself.
#[cfg(feature = "service")]
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
struct Passed {
    #[arg(allow_hyphen_values = true)]
    flags: Vec<std::ffi::OsString>,
}

#[cfg(feature = "service")]
type Backup = Passed;
#[cfg(not(feature = "service"))]
type Backup = backup::Backup;

fn main() -> ExitCode {
    match Arguments::parse().command {
        #[cfg(feature = "service")]
        Some(
            Command::Serve(_)
            | Command::Migrate(_)
            | Command::Upgrade(_)
            | Command::SkipPast(_)
            | Command::Export(_)
            | Command::Restore(_)
            | Command::Console(_)
            | Command::Schema(_),
        ) => service::service().main(Office::open),
        command => print(command),
    }
}

#[tokio::main]
async fn print(command: Option<Command>) -> ExitCode {
    event_log::print(run(command).await)
}

async fn run(command: Option<Command>) -> anyhow::Result<String> {
    let Some(command) = command else { return sample().await };
    match command {
        Command::Import { file, place } => {
            import::import(|| event_log::read_file(&file, log::read), place.store()?).await
        }
        Command::Report { place, json } => {
            let report = reading(place.store()?, async |office| Ok(report(office).await?)).await?;
            Ok(if json { serde_json::to_string_pretty(&report)? + "\n" } else { report.to_string() })
        }
        Command::Show { id, place } => {
            reading(place.store()?, async |office| story::story(office, &FineId(id)).await).await
        }
        #[cfg(not(feature = "service"))]
        Command::Export(backup) => backup.export().await.map(|()| String::new()),
        #[cfg(not(feature = "service"))]
        Command::Restore(backup) => backup.restore().await.map(|()| String::new()),
        #[cfg(feature = "service")]
        Command::Token { role, valid_for } => service::token(&role, std::time::Duration::from_secs(valid_for.into())),
        #[cfg(feature = "service")]
        Command::Serve(_)
        | Command::Migrate(_)
        | Command::Upgrade(_)
        | Command::SkipPast(_)
        | Command::Export(_)
        | Command::Restore(_)
        | Command::Console(_)
        | Command::Schema(_) => {
            unreachable!("`main` gives these to the service")
        }
        Command::Node(node) => node.run().await.map(|()| String::new()),
        Command::Diagram => Ok(Office::diagram()),
    }
}

async fn reading<T>(store: Store, read: impl AsyncFnOnce(&Office) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let office = Office::open(Options::new(store).read_only()).await?;
    let output = read(&office).await;
    office.shutdown().await?;
    output
}

async fn report(office: &Office) -> Result<Report, bombay::Error> {
    if office.view::<Year>().lag().await? + office.view::<PenaltyDay>().lag().await? > 0 {
        eprintln!("note: these figures may be behind the log; if an import was interrupted, run it again");
    }
    Report::of(office).await
}

async fn sample() -> anyhow::Result<String> {
    let data = tempfile::tempdir()?;
    let summary = import::import(|| Ok(log::read(include_bytes!("../sample.csv"))?), data.path().into()).await?;
    reading(data.path().into(), async |office| {
        let (report, story) = (report(office).await?, story::story(office, &FineId("X2".into())).await?);
        Ok(format!("A made-up sample, in a temporary store:\n{summary}\n{report}\n{story}"))
    })
    .await
}
